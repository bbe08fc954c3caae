"""What a detector's audit says beyond recall."""
