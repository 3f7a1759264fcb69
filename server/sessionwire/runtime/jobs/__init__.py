"""Running the jobs that the kernels queue."""
