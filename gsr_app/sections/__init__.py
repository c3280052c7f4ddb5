"""What each kind of output folder contributes to the report."""
