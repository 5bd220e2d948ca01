"""Solves a Poisson problem with PETSc, by conjugate gradients and by MUMPS, and prints what it found."""

import numpy as np
from petsc4py import PETSc  # type: ignore[import-not-found]

EDGE = 48

matrix = PETSc.Mat().createAIJ([EDGE * EDGE] * 2, nnz=(5, 2))
for row in range(*matrix.getOwnershipRange()):
    y, x = divmod(row, EDGE)
    matrix[row, row] = 4
    for j, i in ((y - 1, x), (y + 1, x), (y, x - 1), (y, x + 1)):
        if 0 <= i < EDGE and 0 <= j < EDGE:
            matrix[row, j * EDGE + i] = -1
matrix.assemble()
exact, right = matrix.createVecs()
exact.array[:] = 1 + np.sin(np.arange(*exact.getOwnershipRange()))
matrix.mult(exact, right)

for method, preconditioner in (("cg", "bjacobi"), ("cg", "gamg"), ("preonly", "lu")):
    solver = PETSc.KSP().create()
    solver.setOperators(matrix)
    solver.setType(method)
    solver.setTolerances(rtol=1e-12)
    solver.getPC().setType(preconditioner)
    if preconditioner == "lu":
        solver.getPC().setFactorSolverType("mumps")
    solution = exact.duplicate()
    solver.solve(right, solution)
    assert solver.getConvergedReason() > 0 and (solution - exact).norm() < 1e-7
    PETSc.Sys.Print(
        f"{method} and {preconditioner} on {PETSc.COMM_WORLD.size} ranks:",
        f"{solver.getIterationNumber()} iterations, norm {solution.norm():.7f}",
    )
