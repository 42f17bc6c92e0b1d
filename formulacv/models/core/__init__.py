"""What every model and every fit is built on."""
