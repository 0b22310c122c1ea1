- id: ptxasm-check
  name: ptxasm check
  description: Find faults in the inline PTX of CUDA C++, Python and LLVM IR files
  entry: ptxasm check --force-exclude
  language: python
  files: \.(py|ll|cu|cuh|h|hh|hpp|hxx|c|cc|cpp|cxx|inl|impl|inc|ipp|tpp|tcc)$
  additional_dependencies: ["llvmlite>=0.48", "pathspec>=0.12", "tomli>=2; python_version < '3.11'"]
  require_serial: true
