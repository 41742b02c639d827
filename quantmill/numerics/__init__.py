"""Number types, QuantizeLinear, and scale and zero-point maths."""
