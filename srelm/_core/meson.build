add_project_arguments(
  '-Xboundscheck=False',
  '-Xwraparound=False',
  '-Xcdivision=True',
  '-Xinitializedcheck=False',
  '-Xfreethreading_compatible=True',
  language: 'cython',
)

subdir('kernels')

# Each module's name, and the C libraries that it links.
modules = {
  'engine': [kernels],
  'blas': [],
  'fingerprint': [],
  'forward': [],
  'gather': [],
  'probabilities': [],
  'scores': [],
  'sensitivity': [],
  'warp': [],
}

py.install_sources('__init__.py', subdir: 'srelm/_core')
foreach name, libraries : modules
  py.extension_module(
    name,
    name + '.pyx',
    dependencies: libraries,
    limited_api: '3.11',
    install: true,
    subdir: 'srelm/_core',
  )
  py.install_sources(name + '.pyi', subdir: 'srelm/_core')
endforeach
