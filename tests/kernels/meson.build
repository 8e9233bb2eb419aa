# The kernels and their harness, without Python. `.ci/kernels` copies the kernels in beside this.
project('harness', 'c', default_options: ['c_std=c11', 'warning_level=3', 'werror=true'])
subdir('kernels')
executable('harness', 'harness.c', dependencies: kernels)
