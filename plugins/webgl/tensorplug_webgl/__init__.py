"""The webgl backend: tensors in textures, kernels in shaders."""
