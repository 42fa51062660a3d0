"""Machine code is made only for the kernels that Python calls.

numba would optimise and compile each inner kernel, and then again within every kernel above it,
which doubles the wait of a first run.
"""

from typing import Any

from llvmlite import binding as llvm
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _Whole(JITCodeLibrary):  # type: ignore[misc]
    """A kernel with all that it calls, optimised once."""

    _final_module: Any

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        options = llvm.create_pipeline_tuning_options(speed_level=2)
        options.loop_vectorization, options.loop_unrolling, options.slp_vectorization = (
            True,
            False,
            False,
        )
        passes = llvm.create_pass_builder(self._codegen._tm, options)
        passes.getModulePassManager().run(self._final_module, passes)


class _Part(_Whole):
    """Its instructions are kept for its callers. numba's engine gets only its global variables."""

    def _optimize_final_module(self) -> None:
        module = self._final_module
        names = [x.name for x in module.global_variables if x.linkage == llvm.Linkage.common]
        for function in (function for function in module.functions if not function.is_declaration):
            function.linkage = "linkonce_odr"
        self._shared_module = module
        self._final_module = llvm.parse_assembly(
            "".join(f'@"{x}" = common global ptr null\n' for x in names)
        )
        self._final_module.name, self._final_module.triple = module.name, module.triple


def _compiler(library: type) -> type:
    class WithLibrary(Compiler):  # type: ignore[misc]
        def compile_extra(self, function: Any) -> Any:
            self.state.library = library(self.state.targetctx.codegen(), function.__qualname__)
            self.state.library.enable_object_caching()
            return super().compile_extra(function)

    return WithLibrary


WHOLE, PART = _compiler(_Whole), _compiler(_Part)
