"""Finds the first k of each row of a matrix, from HBM to HBM. Both layers' ``sort`` and ``topk`` are made of it.

``words`` gives every element a rank of its own, so that ties need no care. ``best`` chooses the quickest route:

    sorted_rows    any job, by the network in ``bitonic``
    all_pairs      a few short rows
    lane_search    a small k from many short rows
    shortlist      a few long rows; it can fail, and then another route does the job again
    group_maxima   many long rows, or very long ones, which it turns into shorter problems
"""
