"""Vector code in LLVM's intermediate representation, for any kernel."""
