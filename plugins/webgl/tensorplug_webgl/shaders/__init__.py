"""Shader text. Nothing here calls OpenGL."""
