"""Cross-validation: fits on folds, their scores, and the choice between candidates."""
