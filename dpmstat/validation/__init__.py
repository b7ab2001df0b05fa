"""Checks of a model against subjects that it was not fitted on.

`validate.py` shares out the fits. `halves.py`, `likelihoods.py`, `staging.py` and `forecasts.py`
each measure one thing and give their checks, which `verdicts.py` judges. `result.py` shows them.
"""
