"""One Prefect task per step."""
