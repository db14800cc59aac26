project('world', 'c', 'cpp', 'fortran')

foreach language, ending : {'c': 'c', 'cpp': 'cc', 'fortran': 'f90'}
  executable('world-' + ending, 'world.' + ending, dependencies: dependency('mpi', language: language))
endforeach
