"""Every rule for picking an algorithm. Each one reads a problem, and solves nothing."""

import numpy as np

from separatrix.design.compress import MOSTLY_ZEROS, compress, density
from separatrix.objective.loss import can_shift, has_conjugate
from separatrix.objective.metrics import Cosine, Minkowski
from separatrix.objective.slack import Slack
from separatrix.runtime.arrays import Floats, Indices
from separatrix.solvers.dispatch import costs
from separatrix.solvers.problem import Problem, Stopping

CHEAP_FACTOR = 15  # One solve by conjugate gradients takes about this many products.
CHEAP_PARTITIONED_FACTOR = 90  # On a backend, each of those products also waits for a round trip.
LARGEST_BLOCKS_BYTES = 1e9  # The classes' blocks of the Hessian may take this much memory.
TALL = 6  # A start from a sample pays if the problem has this many times its rows.
WIDE = 1.5  # The row space pays if there are this many features for each row.
LONGEST_QR_SECONDS = 0.5  # Ctrl-C cannot interrupt the factorisation that finds the row space.
HIGHEST_QR_PRICE = 300  # A fit that does without the row space rarely takes more products.
LARGEST_SHIFT = 50  # A larger offset, taken into the labels and weights, could overflow them.
FEWEST_COMPRESSED_ENTRIES = 200_000  # A smaller X stays in cache, so a sparse copy gains nothing.

FIRST_WORKING_SET = 200  # A working set starts with room for at least this many features.
LARGEST_WORKING_SHARE = 0.75  # A working set that costs more of the whole's time is not worth it.
MOST_GRAM_COLUMNS = 1500  # The lasso keeps the Gram matrix of at most this many columns.
NARROW = 500  # With at most this many columns, and no fewer rows, it takes all of them at once.
ALWAYS_NARROW = 50  # With at most this many, it does so however few the rows.

MOST_DUAL_ROWS_EACH = 3  # Dual ascent converges quickly up to this many rows for each column.
FEWEST_DUAL_ENTRIES = 20_000  # With fewer non-zeros, Python's share of a round outweighs the rest.
FEWEST_DUAL_ROUNDS = 500  # On a hinge, dual ascent is tried only if this many rounds are cheap.
STIFFEST = 1000  # Dual methods crawl once squared lengths are this many times the L2 strength.
MOST_NEWTON_STEPS = 40  # Past these, Newton's method is finding a loss's kinks one by one.
KINK_TOLERANCE = 1e-6  # At undeclared kinks, a finer gap than this is lost to rounding.
FEW_SUPPORT_VECTORS = 3  # With fewer for each coefficient, any one matters, so a proof is needed.

MOST_KERNEL_ROWS = 1000  # Up to here, a hinge is solved sooner as a kernel machine.
MOST_SOFT_KERNEL_ROWS = 250  # A squared hinge has Newton's method too, which catches up sooner.
MOST_UNCONSTRAINED_ROWS = 300  # With no free intercept, other methods catch up at this many rows.
MOST_SPARSE_KERNEL_COLUMNS = 1000  # A wider sparse X is too costly to write out.
MOST_KERNEL_FLOPS = 2e9  # The rows' products may take this many multiplications.
KERNEL_STEPS = 2000  # The kernel solver may take this many steps before it hands over.
KERNEL_STEPS_EACH = 20  # It may take this many more for each row.
LARGEST_SMALL_PAIR = 640  # Two classes with this many rows solve sooner than Python sets them up.

MOST_TREE_FEATURES = 20  # In more dimensions, a k-d tree visits nearly every row.
FEWEST_PROJECTED_FEATURES = 64  # Narrower rows are compared as quickly as their projections.
FEWEST_PROJECTED_ROWS = 1024  # Fewer rows are too small a sample to find principal axes.
FEWEST_PROJECTED_QUERIES = 500  # Projecting the rows costs as much as this many queries.
AXES_ROWS = 6000  # Finding the axes costs as much as projecting this many more rows.


def suits_sparse_copy(problem: Problem) -> bool:
    """Return whether a dense X is mostly zeros, and the solver's passes would repay a copy."""
    design = problem.design
    if design.is_sparse or problem.is_partitioned:
        return False
    is_large = design.n_rows * design.width >= FEWEST_COMPRESSED_ENTRIES
    return is_large and density(design) < MOSTLY_ZEROS


def suits_shift(problem: Problem) -> bool:
    """Return whether the loss can absorb the fixed coefficients, and leave some feature to fit."""
    if not (can_shift(problem.loss) and problem.penalty.is_separable and problem.elastic_net.box):
        return False
    low, high = problem.elastic_net.bounds
    is_fixed = (low == high)[: problem.design.n_features]
    reach = problem.movement(np.where(low == high, low, 0.0)[:, None])
    return bool(is_fixed.any() and not is_fixed.all() and reach <= LARGEST_SHIFT)


def suits_sampled_start(problem: Problem) -> bool:
    return problem.is_partitioned or problem.design.n_rows >= TALL * costs.start_rows(problem)


def suits_row_space(problem: Problem) -> bool:
    """Return whether X is wide under a plain L2 penalty, and its rows are cheap to factorise."""
    n_rows, n_features = problem.design.n_rows, problem.design.n_features
    if n_features < WIDE * n_rows or problem.is_partitioned or problem.l2_strength is None:
        return False
    affordable = min(LONGEST_QR_SECONDS, HIGHEST_QR_PRICE * costs.product_seconds(problem))
    return costs.row_space_seconds(n_rows, n_features) <= affordable


def has_cheap_factor(problem: Problem, rows: int = 0) -> bool:
    """Return whether Cholesky's method beats conjugate gradients, with a Hessian of these rows."""
    price = costs.factor_price(problem, rows or costs.hessian_rows(problem), problem.loss.outputs)
    return price <= (CHEAP_PARTITIONED_FACTOR if problem.is_partitioned else CHEAP_FACTOR)


def suits_fused_hessian(problem: Problem) -> bool:
    """Return whether passes are so costly that each should also sum the Hessian."""
    return problem.is_partitioned and has_cheap_factor(problem)


def suits_class_blocks(problem: Problem, blocks_price: float, whole_price: float) -> bool:
    """Return whether the classes' blocks fit in memory, and cost far less than the whole."""
    has_room = 8 * problem.size * problem.design.width <= LARGEST_BLOCKS_BYTES
    return blocks_price < whole_price / 3 and has_room and not problem.is_partitioned


def first_working_set(problem: Problem) -> int:
    """Return the size of an L1 problem's first working set, or 0 to solve on all features."""
    design, penalty = problem.design, problem.penalty
    is_many = design.n_features > 2 * FIRST_WORKING_SET and not suits_fused_hessian(problem)
    if not is_many or penalty.is_smooth or not penalty.is_separable:
        return 0
    most = costs.LARGEST_FACTOR if problem.is_partitioned else design.n_rows
    return max(FIRST_WORKING_SET, min(most, design.n_features) // 4)


def is_much_cheaper(part: Problem, whole: Problem) -> bool:
    return costs.proximal_seconds(part) <= LARGEST_WORKING_SHARE * costs.proximal_seconds(whole)


def has_dual_shape(problem: Problem) -> bool:
    """Return whether X is like text: sparse, large, and with few rows for each column."""
    design = problem.design
    if not design.is_sparse or design.n_rows > MOST_DUAL_ROWS_EACH * design.width:
        return False
    return compress(design).entries >= FEWEST_DUAL_ENTRIES and not has_cheap_factor(problem)


def suits_dual_ascent(problem: Problem) -> bool:
    """Return whether dual coordinate ascent should beat Newton's method on a smooth loss."""
    if not (has_conjugate(problem.loss) and has_dual_shape(problem) and problem.l2_strength):
        return False
    # Rounds grow in number with the rows' stiffness, where the primal's grow with its root.
    stiffness = (problem.weights * compress(problem.design).squared_lengths).mean()
    return bool(0 < stiffness / problem.l2_strength <= STIFFEST)


def dual_patience(problem: Problem) -> float:
    """Return the rounds of dual ascent that a piecewise loss is worth, or 0 not to try it."""
    if not problem.l2_strength or problem.is_partitioned:
        return 0
    patience = min(costs.interior_point_price(problem), costs.MULTIPLIERS_PRICE)
    if problem.piecewise_loss.softness:
        return min(patience, 4 * costs.DUAL_PATIENCE) if has_dual_shape(problem) else 0
    return patience if patience >= FEWEST_DUAL_ROUNDS else 0


def suits_interior_point(problem: Problem) -> bool:
    return costs.interior_point_price(problem) < np.inf


def suits_kernel_solver(problem: Problem, loss: Slack, stopping: Stopping) -> bool:
    """Return whether the rows are so few that Python's share of other methods' steps dominates."""
    design, n_rows = problem.design, problem.design.n_rows
    # It counts as one iteration, which would defeat a low limit.
    if problem.is_partitioned or stopping.max_iterations < costs.INTERIOR_STEPS:
        return False
    most = MOST_SOFT_KERNEL_ROWS if loss.softness else MOST_KERNEL_ROWS
    if not problem.has_free_intercept:
        most = 0 if loss.epsilon or loss.softness else MOST_UNCONSTRAINED_ROWS
    is_text = design.is_sparse and design.width > MOST_SPARSE_KERNEL_COLUMNS
    is_small = n_rows <= most and n_rows**2 * design.width <= MOST_KERNEL_FLOPS
    return is_small and not is_text and bool(problem.l2_strength)


def is_too_stiff(problem: Problem, X: Floats) -> bool:
    """Return whether raw units or a large C would stall the kernel solver on these dense rows."""
    bound = problem.weights.max() / problem.elastic_net.l2[0, 0]
    return len(X) > X.shape[1] and bound * np.einsum("ij,ij->j", X, X).max() > STIFFEST * len(X)


def has_small_pairs(sizes: Indices) -> bool:
    """Return whether a kernel machine's classes are so small that one call should solve all."""
    return (
        len(sizes) > 2
        and bool(sizes.all())
        and int(np.sort(sizes)[-2:].sum()) <= LARGEST_SMALL_PAIR
    )


def side_to_factorise(problem: Problem) -> str | None:
    """Return whether least squares factorises the products of "rows" or "columns", or neither."""
    design = problem.design
    if not problem.penalty.is_smooth:
        return None
    is_dense = not (design.is_sparse or problem.is_partitioned)
    largest = costs.LARGEST_DENSE_FACTOR if is_dense else costs.LARGEST_FACTOR
    is_wide = design.n_rows < design.n_features and not problem.is_partitioned
    fits_dense = is_dense or design.n_rows * design.width <= costs.MOST_ENTRIES
    if is_wide and design.n_rows <= largest and fits_dense:
        return "rows"
    is_too_wide = design.width > largest or (is_wide and problem.l2_strength is not None)
    return None if is_too_wide else "columns"


def suits_whole_gram(problem: Problem) -> bool:
    """Return whether the lasso should form the Gram matrix of all columns in one pass."""
    if problem.is_partitioned:
        return problem.design.width <= costs.LARGEST_FACTOR
    return problem.design.width <= max(min(problem.design.n_rows, NARROW), ALWAYS_NARROW)


def gram_capacity(problem: Problem) -> int:
    """Return the most columns that the lasso's working set may hold before it hands over."""
    return min(MOST_GRAM_COLUMNS, int(costs.MOST_ENTRIES // problem.design.n_rows))


def may_suit_tree(metric: Minkowski | Cosine, n_features: int) -> bool:
    return not isinstance(metric, Cosine) and metric.p >= 1 and n_features <= MOST_TREE_FEATURES


def suits_projection(n_rows: int, n_features: int, n_queries: int) -> bool:
    """Return whether a search for neighbours would repay finding the rows' principal axes."""
    is_large = n_rows >= FEWEST_PROJECTED_ROWS and n_features >= FEWEST_PROJECTED_FEATURES
    return is_large and n_queries >= FEWEST_PROJECTED_QUERIES * (1 + AXES_ROWS / n_rows)
