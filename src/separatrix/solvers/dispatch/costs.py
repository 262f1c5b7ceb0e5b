"""Estimates of what each algorithm costs, and the sizes that follow from them.

Times are in seconds on one core. A *price* is a time counted in products of the Hessian with a
vector, each of which takes one pass over X. An infinite price rules an algorithm out.
"""

import numpy as np

from separatrix.design.outer import SECONDS_PER_FLOP, outer_seconds
from separatrix.design.points import Points
from separatrix.solvers.problem import Problem

LARGEST_FACTOR = 3000  # One factorisation of this size takes about as long as Ctrl-C may wait.
HINGE_ALLOWANCE = 5 / 3  # On dense X and a hinge, a factor this much larger still beats iterating.
LARGEST_DENSE_FACTOR = 6000  # On dense X and squared error, iterating is slower than even this.
MOST_ENTRIES = 3e7  # No dense copy of a part of X may have more entries.

CALL_SECONDS = 4e-5  # Python adds this much to one product.
COEFFICIENT_SECONDS = 4e-9  # The vector arithmetic around a product adds this for each coefficient.
SWEEP_SECONDS = 1e-8  # A proximal Newton step adds this for each coefficient.
GATHER_SECONDS = 2e-9  # Copying one entry of X into a tile takes this long.
FACTOR_OVERHEAD = 500  # A factorisation's memory traffic costs as much as this many more columns.
QR_OVERHEAD = 100  # A QR factorisation's memory traffic costs as much as this many more rows.

DIAGONAL_PRICE = 2  # A diagonal preconditioner takes two passes over X.
LASSO_STEP_PRICE = 30  # A proximal step without the Hessian costs nearly this, and is rougher.
LASSO_MATRIX_SECONDS = 3e-3  # A Hessian that takes less time than this is always written out.
DUAL_PATIENCE = 80  # Starting over with Newton's method costs about this many dual rounds.
INTERIOR_STEPS = 30  # The interior-point method typically takes this many steps.
INTERIOR_STEP_PRICE = 3  # Each of its steps takes this many products beside the factorisation.
MULTIPLIERS_PRICE = 3000  # The method of multipliers typically takes this many products.

FEWEST_HESSIAN_ROWS = 2000  # A good Newton step needs at least this many rows.
HESSIAN_ROWS_EACH = 15  # It also needs this many for each coefficient.
PARTITIONED_ROWS_EACH = 200  # On a backend a better step saves a pass, so it takes more rows.
FREE_HESSIAN_SECONDS = 5e-4  # A Hessian may always take this long, however quick a pass is.
FEWEST_START_ROWS = 4000  # A good start needs a sample of at least this many rows.
START_ROWS_EACH = 100  # It also needs this many for each coefficient.
FEWEST_BAND_ROWS = 500  # Screening keeps at least this many rows near the kinks.
BAND_ROWS_EACH = 4  # It also keeps this many for each coefficient.
FEWEST_BLOCK_ROWS = 500  # One class's block of the Hessian is summed over at least this many rows.
SUBSAMPLING = 30  # A start's sample, or a band, has at least one row in this many.

BOUNDED_PAIRS = 0.4  # A scan takes this share of a kernel entry's time for each row.
UNBOUNDED_PAIRS = 200  # It takes this many times that time if its bounds rule out few rows.
HEAP_COLUMNS = 50  # Keeping a neighbour costs as much as measuring this many columns, at 1 ns each.
TREE_SECONDS = 1e-7  # Descending a k-d tree takes this long in the fewest dimensions.
TREE_NEIGHBOR_SECONDS = 2e-8  # Each neighbour adds this to the descent.
TREE_GROWTH = 1.5  # Each column multiplies the time of a descent by this.
TREE_ROW_SECONDS = 1e-7  # Building a tree takes this for each row, and so does posing a query.


def product_seconds(problem: Problem) -> float:
    passing = problem.design.pass_seconds(problem.loss.outputs)
    return passing + CALL_SECONDS + problem.size * COEFFICIENT_SECONDS


def proximal_seconds(problem: Problem) -> float:
    return problem.design.pass_seconds(problem.loss.outputs) + problem.size * SWEEP_SECONDS


def factor_seconds(size: int) -> float:
    return size**2 * (size + FACTOR_OVERHEAD) * SECONDS_PER_FLOP / 2


def row_space_seconds(n_rows: int, n_features: int) -> float:
    return n_rows * (n_rows + QR_OVERHEAD) * n_features * 3 * SECONDS_PER_FLOP


def factor_price(problem: Problem, rows: int, outputs: int, largest: float = 0) -> float:
    """Return the price of summing a Hessian over this many rows, and factorising it."""
    size = problem.design.width * outputs
    if size > (largest or LARGEST_FACTOR):
        return np.inf
    seconds = problem.design.gram_seconds(rows, outputs) + factor_seconds(size)
    return seconds / product_seconds(problem)


def class_blocks(problem: Problem) -> tuple[int, float]:
    """Return the rows to sum for each class's own block of the Hessian, and all blocks' price."""
    rows = min(problem.design.n_rows, max(FEWEST_BLOCK_ROWS, 3 * problem.design.width // 2))
    calls = 3 * CALL_SECONDS / product_seconds(problem)
    return rows, problem.loss.outputs * (factor_price(problem, rows, 1) + calls)


def lasso_matrix_price(problem: Problem, rows: int, size: int) -> float:
    """Return the products to spend before writing out the Hessian of `size` coefficients."""
    if size > LARGEST_FACTOR:
        return np.inf
    forming = outer_seconds(rows, size) + rows * problem.design.width * GATHER_SECONDS
    forming = min(forming, problem.design.gram_seconds(rows, problem.loss.outputs))
    seconds = forming + 2 * factor_seconds(size)
    price = seconds / product_seconds(problem)
    return 0 if price <= LASSO_STEP_PRICE or seconds < LASSO_MATRIX_SECONDS else 1.5 * price


def interior_point_price(problem: Problem) -> float:
    """Return the price of a whole fit. It keeps several numbers a row, so rows must be at hand."""
    loss, design = problem.piecewise_loss, problem.design
    if problem.is_partitioned or not (problem.penalty.is_separable and loss.has_pieces):
        return np.inf
    is_dense_hinge = not (design.is_sparse or loss.softness) and loss.outputs == 1
    largest = LARGEST_FACTOR * (HINGE_ALLOWANCE if is_dense_hinge else 1)
    price = factor_price(problem, band_rows(problem) or design.n_rows, loss.outputs, largest)
    return INTERIOR_STEPS * (INTERIOR_STEP_PRICE + price)


def hessian_rows(problem: Problem) -> int:
    """Return enough rows for a good Newton step, and more while they cost little beside a pass."""
    row_seconds = problem.design.gram_seconds(1, problem.loss.outputs)
    affordable = max(FREE_HESSIAN_SECONDS, product_seconds(problem)) / row_seconds
    rows = int(max(affordable, HESSIAN_ROWS_EACH * problem.size, FEWEST_HESSIAN_ROWS))
    if problem.is_partitioned:
        rows = int(max(affordable / 4, PARTITIONED_ROWS_EACH * problem.size))
    return rows if 2 * rows < problem.design.n_rows else problem.design.n_rows


def start_rows(problem: Problem) -> int:
    """Return the size of the sample whose optimum makes a good start."""
    share = problem.design.n_rows // SUBSAMPLING
    return max(FEWEST_START_ROWS, START_ROWS_EACH * problem.size, share)


def band_rows(problem: Problem) -> int:
    """Return how many rows near the kinks to solve on, or 0 if all rows would cost little more."""
    design = problem.design
    count = max(BAND_ROWS_EACH * problem.size, design.n_rows // SUBSAMPLING, FEWEST_BAND_ROWS)
    is_worth_it = 3 * count <= design.n_rows and count * design.width <= MOST_ENTRIES
    return count if is_worth_it and not problem.piecewise_loss.softness else 0


def scan_seconds(points: Points, count: int, is_bounded_well: bool) -> float:
    """Return the time to bound one query's distance to every row, and measure its neighbours."""
    n_rows, n_features = points.X.shape
    pairs = BOUNDED_PAIRS if is_bounded_well else UNBOUNDED_PAIRS
    return n_rows * points.pair_seconds * pairs + count * (n_features + HEAP_COLUMNS) * 1e-9


def tree_seconds(n_features: int, count: int) -> float:
    """Return the time of one query to a k-d tree, if the rows fill all of their dimensions."""
    return (TREE_SECONDS + count * TREE_NEIGHBOR_SECONDS) * TREE_GROWTH**n_features
