add_project_arguments(
  '-Xboundscheck=False',
  '-Xwraparound=False',
  '-Xcdivision=True',
  '-Xinitializedcheck=False',
  '-Xfreethreading_compatible=True',
  language: 'cython',
)

subdir('kernels')

scipy = run_command(
  py, '-c', 'import scipy; print(scipy.__version__, scipy.__path__[0], sep="|", end="")',
  check: true,
).stdout().split('|')
# Under a shim such as pyenv's, `cython` may belong to another Python, with a SciPy of its own.
cython_includes = ['-I', meson.current_build_dir(), '-I', import('fs').parent(scipy[1])]

# SciPy names its BLAS's integer from 1.18 on, since when that may have 64 bits.
blas_int = 'ctypedef int blas_int'
if scipy[0].version_compare('>=1.18')
  blas_int = 'from scipy.linalg.cython_blas cimport blas_int'
endif
configure_file(input: 'blas_int.pxi.in', output: 'blas_int.pxi', configuration: {'LINE': blas_int})

# Each module's name, and the C libraries that it links.
modules = {
  'engine': [kernels],
  'blas': [],
  'dual': [],
  'envelope': [],
  'fingerprint': [],
  'forward': [],
  'gather': [],
  'ink': [],
  'lines': [],
  'pieces': [],
  'probabilities': [],
  'scores': [],
  'sensitivity': [],
  'table': [],
  'trees': [],
  'warp': [],
}

py.install_sources('__init__.py', 'kernel.py', 'structs.py', subdir: 'srelm/_core')
py.install_sources('kernels/kernels.h', subdir: 'srelm/_core/kernels')  # structs.py reads it.
foreach name, libraries : modules
  py.extension_module(
    name,
    name + '.pyx',
    cython_args: cython_includes,
    dependencies: libraries,
    limited_api: '3.11',
    install: true,
    subdir: 'srelm/_core',
  )
  py.install_sources(name + '.pyi', subdir: 'srelm/_core')
endforeach
