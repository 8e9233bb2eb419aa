project(
  'srelm',
  'c', 'cython',
  meson_version: '>=1.5',
  default_options: ['buildtype=release', 'c_std=c11'],
)

py = import('python').find_installation(pure: false)

install_subdir(
  'srelm',
  install_dir: py.get_install_dir(),
  install_tag: 'python-runtime',
  exclude_directories: ['_core'],
)
subdir('srelm/_core')
