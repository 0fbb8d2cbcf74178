"""The ways in which a primitive can be carried out. ``core/running.py`` says what a route is: read that first.

    Job                   Start at           Default engine                                Tensor Engine
    Reductions            combining, jobs    butterfly, quadrants_first, reduce_in_rows    matmul, transposed_combining
    Scans                 combining, jobs    prefix, prefix_by_lane, prefix_in_rows        matmul, transposed_combining
    Segments              segment_ladder     segment_ladder                                segment_tensor
    Recurrences           recurrence         recurrence                                    recurrence
    Moves by index        gathers            gathers, after source_lanes                   the same
    Ranks by key          key_ranks          key_ranks                                     the same
    Fixed moves           ../router          ../core/moving; by DMA, lane_runs             permuting, matmul

``masked`` lets a route
take a tile as its mask. ``transposed`` and ``replicas`` turn columns into rows for several of these.
"""
