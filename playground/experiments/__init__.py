"""Many runs at once, and rules worked out from examples."""
