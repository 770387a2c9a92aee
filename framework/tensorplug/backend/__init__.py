"""What a backend is: storage, and kernels that work on what it stores."""
