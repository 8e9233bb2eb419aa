cc = meson.get_compiler('c')
is_msvc = cc.get_id() == 'msvc'

# Each kernel's source and flags. dispatch.c lists them too, with the CPU check for each.
kernel_targets = {'portable': ['portable.c', []]}
if host_machine.cpu_family() == 'x86_64'
  avx2 = ['-mavx2', '-mfma', '-mbmi', '-mbmi2']
  avx512 = avx2 + ['-mavx512f', '-mavx512dq', '-mavx512bw', '-mavx512vl']
  vnni = avx512 + ['-mavx512vnni']
  kernel_targets += {
    'avx2': ['avx2.c', is_msvc ? ['/arch:AVX2'] : avx2],
    'avx512': ['avx512.c', is_msvc ? ['/arch:AVX512'] : avx512],
    'avx512_vnni': ['avx512.c', (is_msvc ? ['/arch:AVX512'] : vnni) + ['-DSRELM_VNNI']],
  }
  avx_vnni = is_msvc ? ['/arch:AVX2'] : avx2 + ['-mavxvnni']
  dot = '#include <immintrin.h>\n__m256i f(__m256i a) { return _mm256_dpbusd_avx_epi32(a, a, a); }'
  if cc.compiles(dot, args: avx_vnni, name: 'AVX-VNNI')
    kernel_targets += {'avx_vnni': ['avx2.c', avx_vnni + ['-DSRELM_VNNI']]}
  endif
elif host_machine.cpu_family() == 'aarch64' and not is_msvc
  kernel_targets += {
    'neon': ['neon.c', []],
    'neon_dot': ['neon.c', ['-march=armv8.2-a+dotprod']],
  }
  i8mm = '-march=armv8.2-a+dotprod+i8mm'
  if cc.has_argument(i8mm)
    kernel_targets += {'neon_i8mm': ['neon.c', [i8mm]]}
  endif
endif

# The compiler may not fuse on its own: a row must round the same way in every tile.
arithmetic = is_msvc ? ['/fp:precise'] : cc.get_supported_arguments(
  '-ffp-contract=off',
  '-fno-math-errno',
  '-fno-trapping-math',
)

kernel_parts = []
dispatch_flags = []
foreach name, target : kernel_targets
  dispatch_flags += '-DSRELM_HAS_' + name.to_upper()
  foreach bits : ['32', '64']
    routines = f'srelm_@name@_float@bits@'
    kernel_parts += static_library(
      routines,
      target[0],
      c_args: target[1] + arithmetic + [f'-DSRELM_BITS=@bits@', f'-DSRELM_ROUTINES=@routines@'],
      gnu_symbol_visibility: 'hidden',
    )
  endforeach
endforeach

kernels = declare_dependency(
  link_with: static_library(
    'srelm_kernels',
    'dispatch.c',
    c_args: dispatch_flags,
    link_whole: kernel_parts,
    gnu_symbol_visibility: 'hidden',
  ),
  include_directories: '.',
  dependencies: cc.find_library('m', required: false),
)
