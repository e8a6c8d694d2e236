"""Says when the unfinished tasks will end, as a range, or why that cannot be known.

Tasks that are alike form a *stage*, and `planning.forecast` plays the stages through many trials.
"""
