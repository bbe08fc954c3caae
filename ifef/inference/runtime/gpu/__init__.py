"""What CUDA and TensorRT need beyond a CPU session. None of it loads on the CPU path."""
