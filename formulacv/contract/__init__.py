"""What a model gives the rest of the package. `docs/architecture.md` shows how to add one."""
