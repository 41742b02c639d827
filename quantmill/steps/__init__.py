"""The pipeline's steps as plain functions over the store."""
