"""Whether groups of subjects follow one course."""
