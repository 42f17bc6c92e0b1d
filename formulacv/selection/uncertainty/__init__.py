"""How sure a comparison is: what follows from the out-of-fold losses and predictions of single rows."""
