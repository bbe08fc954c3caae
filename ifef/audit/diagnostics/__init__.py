"""What an audit shows beside the verdict: calibration, curves, coverage and mistakes."""
