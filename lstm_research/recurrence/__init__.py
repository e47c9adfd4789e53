"""A cell's description, and the graph that is traced from it. Nothing here knows LLVM or a device."""
