"""Figure detection and identification, shared by check, identify, calibrate and compare."""
