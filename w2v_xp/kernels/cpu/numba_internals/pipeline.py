"""Numba pipelines that compile helper functions quickly.

A kernel consists of about fifty helpers. `numba.njit` would optimise each and generate its machine
code, and then do both again inside the kernel.
"""

import functools
import gc
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import binding as llvm, ir
from numba import types
from numba.core import cgutils, codegen, compiler, registry, typed_passes, untyped_passes
from numba.core.base import BaseContext
from numba.core.compiler_machinery import PassManager
from numba.core.typing import Signature
from numba.extending import intrinsic

from w2v_xp.kernels.cpu.numba_internals.range_intrinsics import ReplaceBuiltins
from w2v_xp.kernels.cpu.vector_type import Lowering

PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.IRProcessing,
    ReplaceBuiltins,
    untyped_passes.DeadBranchPrune,
    typed_passes.NopythonTypeInference,
    typed_passes.AnnotateTypes,
    typed_passes.NativeLowering,
    typed_passes.NoPythonBackend,
)


class _Pipeline(compiler.CompilerBase):
    """Numba's passes, without those for closures, array expressions and reference counts.

    A variable keeps one type throughout its function.
    """

    def define_pipelines(self) -> list[PassManager]:
        manager = PassManager("inlined")
        for step in PASSES:
            manager.add_pass(step)
        manager.finalize()
        return [manager]


class _Unoptimised(codegen.JITCodeLibrary):
    """LLVM code that is only ever linked into a kernel, and optimised there."""

    def _optimize_functions(self, module: llvm.ModuleRef) -> None:
        module.data_layout = self._final_module.data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _OptimisedOnce(codegen.JITCodeLibrary):
    """Numba's default makes three passes, and tries to vectorise code that already is."""

    _optimize_functions = _Unoptimised._optimize_functions

    def _optimize_final_module(self) -> None:
        passes, builder = self.codegen._module_pass_manager(loop_vectorize=False)
        passes.run(self._final_module, builder)


class KernelPipeline(compiler.Compiler):
    """Compiles a kernel that consists of `inlined` helpers."""

    def define_pipelines(self) -> list[PassManager]:
        state = self.state
        state.library = _OptimisedOnce(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        return super().define_pipelines()

    def compile_extra(self, function: Callable[..., object]) -> compiler.CompileResult:
        """Disable garbage collection, which takes a sixth of the time. Numba holds its lock."""
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if was_enabled:
                gc.enable()


def inlined(function: Callable[..., Any]) -> Any:
    """Make `function` callable from kernels. The result's `py_func` is the original."""

    @functools.cache
    def compile_for(arguments: tuple[types.Type, ...]) -> compiler.CompileResult:
        flags, target = compiler.Flags(), registry.cpu_target.target_context
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        flags.forceinline, flags.nrt, flags.error_model = True, False, "numpy"
        library = _Unoptimised(target.codegen(), function.__name__)
        return compiler.compile_extra(
            target.typing_context, target, function, arguments, None, flags, {}, library, _Pipeline
        )

    @intrinsic
    def call(typing: object, *arguments: types.Type) -> Lowering:
        result = compile_for(arguments)

        def emit(
            context: BaseContext, builder: ir.IRBuilder, _: Signature, packed: Sequence[ir.Value]
        ) -> ir.Value:
            context.add_linking_libs([result.library])
            values = cgutils.unpack_tuple(builder, packed[0], len(arguments))
            return context.call_internal(builder, result.fndesc, result.signature, values)

        return result.signature.return_type(types.StarArgTuple.from_types(arguments)), emit

    call.py_func = function
    return call
