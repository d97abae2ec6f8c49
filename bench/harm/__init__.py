"""Whether `trimtab run` harms programs that it was not tuned for."""
