; A comment may say call void asm "not code", ""() or @llvm.nvvm.barrier0().
target triple = "nvptx64-nvidia-cuda"
module asm ".global .u32 counter;"

declare i32 @llvm.nvvm.read.ptx.sreg.tid.x()
declare void @llvm.nvvm.barrier0()
declare void @llvm.nvvm.frobnicate(i32, i1, i32)

define void @kernel(ptr addrspace(1) %out, i1 %wanted, i64 %wide) {
entry:
  %asm = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %x = call i32 asm "mov.b32 $0, 1;\0A\09add.s32 $0, $0, $1;", "=r,r"(i32 %asm)
  br label %last

last:
  call void @llvm.nvvm.barrier0()
  call void asm sideeffect "@$2 st.global.u32 [$0+$3], $1;", "l,r,b,n,~{memory}"(
      ptr addrspace(1) %out, i32 %x, i1 %wanted, i32 -4)
  %y = tail call { i32, float } asm "mov.b32 $0, $2; cvt.rn.f32.s32 $1, $0;", "=r,=f,r"(i64 %wide)
  call void @llvm.nvvm.frobnicate(i32 %x, i1 true, i32 -7)
  call void asm sideeffect "frob;", ""()
  ret void
}
