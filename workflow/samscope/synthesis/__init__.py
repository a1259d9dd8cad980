"""Generated object sets: demo scenes, textured trees, and the styled objects' stages."""
