from srelm._typing import Array

class Grower:
    def __init__(
        self,
        numbers: Array,
        counts: Array,
        n_leaves: int,
        max_depth: int,
        penalty: float,
        min_curvature: float,
    ) -> None: ...
    def grow(
        self,
        outputs: Array,
        y: Array,
        weights: Array,
        are_signs: bool,
        is_seen: Array,
        may_cut: Array,
        rate: float,
    ) -> tuple[Array, Array]: ...
