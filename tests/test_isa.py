"""The instruction decoders, against the assembler for each idiom and against objdump on real libraries."""
import re
import shutil
from collections import namedtuple
from pathlib import Path

import pytest
from support import ROOT, build, run

ISAS = {"x86_64": 1, "i386": 2, "i8086": 3, "aarch64": 4, "arm": 5, "thumb": 6, "riscv64": 7}
PREFIXES = {"x86_64": "x86_64-linux-gnu-", "i386": "i686-linux-gnu-", "i8086": "i686-linux-gnu-",
            "aarch64": "aarch64-linux-gnu-", "arm": "arm-linux-gnueabihf-", "thumb": "arm-linux-gnueabihf-",
            "riscv64": "riscv64-linux-gnu-"}
PREAMBLES = {
    "x86_64": ".intel_syntax noprefix", "i386": ".intel_syntax noprefix", "i8086": ".intel_syntax noprefix\n.code16",
    "aarch64": ".arch armv8.5-a+sve+crypto", "riscv64": ".option norelax\n.option arch, +c, +v",
    "arm": ".syntax unified\n.arch armv7ve\n.fpu neon-vfpv4\n.arm",
    "thumb": ".syntax unified\n.arch armv7ve\n.fpu neon-vfpv4\n.thumb",
}
Listed = namedtuple("Listed", "address code mnemonic operands")
Decoded = namedtuple("Decoded", "size kind conditional target links_next mnemonic text group extension arithmetic")


def tool(isa, name):
    return shutil.which(PREFIXES[isa] + name) or pytest.skip(f"not installed: {PREFIXES[isa]}{name}")


def objdump(isa, path, *flags):
    if isa in ("x86_64", "i386", "i8086"):
        flags += ("--insn-width=15", "-M", "intel,i8086" if isa == "i8086" else "intel")
    listing = run(tool(isa, "objdump"), "-d", "-z", *flags, path).stdout
    found = re.findall(r"^ *([0-9a-f]+):\t([0-9a-f ]+?) *\t(\S+)[ \t]*(.*)$", listing, re.M)
    return [Listed(int(address, 16), b"".join(bytes.fromhex(word)[::-1] for word in words.split()), mnemonic, operands)
            for address, words, mnemonic, operands in found]


def decode(isa, listed):
    major = run("pkg-config", "--modversion", "capstone").stdout.split(".")[0]
    sources = [*sorted((ROOT / "src/isa").glob("*.c")), *(ROOT / f"src/base/{name}.c" for name in
                                                          ("library", "error", "memory"))]
    program = build("inspect/decode.c", f"-I{ROOT / 'src'}", "-D_GNU_SOURCE",
                    f'-DCAPSTONE_SONAME="libcapstone.so.{major}"', *sources, "-lZydis")
    lines = "".join(f"{ISAS[isa]} {one.address:x} {one.code.hex()}\n" for one in listed)
    fields = [line.split("\t") for line in run(program, input=lines).stdout.splitlines()]
    assert len(fields) == len(listed)
    return [Decoded(int(f[0]), f[1], f[2] == "1", int(f[3], 16), f[4] == "1", *f[5:9], f[9] == "1") for f in fields]


def assemble(isa, lines):
    """One instruction for each line. `here` is a label before them all, and `there` one after."""
    Path("code.s").write_text("\n".join([PREAMBLES[isa], "here:", *lines, "there:", ""]))
    run(tool(isa, "as"), "code.s", "-o", "code.o")
    return objdump(isa, "code.o")[:len(lines)]


X86_FLOW = {
    "next": ["rep movsb", "ud2", "hlt", "xend", "xabort 1"],
    "jump": ["jmp here", "jmp there"], "jump?": ["jne here", "loop here"], "call": ["call here"],
    "return": ["ret", "ret 8", "rep ret", "retf"], "system": ["int 0x80", "int3"], "interrupt-return": ["iret"],
}
ARM_FLOW = {
    "next": ["pop {r4, lr}", "ldr r0, [pc, #8]", "pld [r0]", "cmp pc, r0", "push {r4, lr}", "mov r0, pc", "dmb ish",
             "msr APSR_nzcvq, r0", "nop", "mul r0, r1, r2", "sdiv r0, r1, r2", "mrc p15, 0, APSR_nzcv, c0, c0, 0"],
    "jump": ["b here", "b there", "bx r3", "mov pc, r2", "ldr pc, [r0, #4]", "ldr pc, [pc, #-4]", "ldm r0, {r4, pc}",
             "ldr pc, [r1, r2, lsl #2]", "add pc, pc, r0"],
    "jump?": ["bne here", "bhi there"], "call": ["bl here", "bl there", "blx r3", "blx lr"],
    "return": ["bx lr", "mov pc, lr", "pop {pc}", "pop {r4, pc}", "pop {r4-r11, pc}", "ldr pc, [sp], #4"],
    "system": ["svc 0", "bkpt 0xab", "smc 0", "hvc 0"], "interrupt-return": ["subs pc, lr, #4", "eret", "rfeia sp!"],
}
FLOW = {
    "x86_64": {**X86_FLOW, "jump": ["jmp rax", "notrack jmp [rax]", ".byte 0xf2, 0xff, 0xe0"], "system": ["syscall"],
               "call": ["call [rip + 8]", "call r11", "call .+5"], "interrupt-return": ["iretq", "sysretq"]},
    "i386": {**X86_FLOW, "next": ["call .+5"], "system": ["sysenter", "int 0x80"], "call": ["call gs:0x10"]},
    "i8086": {**X86_FLOW, "call": ["call here", "call 0x1234:0x10", "call [bx]"]},
    "aarch64": {
        "next": ["paciasp", "bti c", "adr x0, here", "ldr x30, [sp], #16"],
        "jump": ["b here", "b there", "br x17", "br x30", "braa x1, x2", "braaz x1", "b.al here"],
        "jump?": ["b.ne here", "cbz x0, there", "cbnz w1, here", "tbz x0, #40, here", "tbnz w0, #1, there"],
        "call": ["bl here", "blr x3", "blraa x1, x2", "blrabz x1"], "return": ["ret", "ret x15", "retaa", "retab"],
        "system": ["svc 0", "brk 1", "hvc 0"], "interrupt-return": ["eret", "eretaa"],
    },
    "arm": {**ARM_FLOW, "jump?": ["bne here", "addls pc, pc, r0, lsl #2", "ldrls pc, [pc, r0, lsl #2]", "bxeq r1"],
            "call?": ["bleq here", "blxne r2"], "return?": ["bxeq lr", "popne {r4, pc}", "moveq pc, lr"],
            "return": ARM_FLOW["return"] + ["ldmdb fp, {fp, sp, pc}"],
            "interrupt-return": ARM_FLOW["interrupt-return"] + ["movs pc, lr", "ldm sp!, {r0-r3, pc}^"]},
    "thumb": {**ARM_FLOW, "next": ARM_FLOW["next"][:3] + ARM_FLOW["next"][4:] + ["udf 1", "udf.w 1"],
              "jump": ARM_FLOW["jump"][:-1] + ["b.w here", "b.w there", "tbb [pc, r0]", "tbh [r1, r0, lsl #1]",
                                               "add pc, r0"],
              "jump?": ["bne here", "bne.w here", "beq.w there", "cbz r0, there", "cbnz r7, there"]},
    "riscv64": {
        "next": ["auipc ra, 0", "c.mv ra, a0", "c.add ra, a0", "c.addiw a0, 1", "wfi"],
        "jump": ["c.j here", "c.j there", "jal zero, here", "c.jr a5", "jalr t1, t3", "jalr zero, 8(t1)"],
        "jump?": ["c.beqz a0, here", "c.bnez a5, there", "bltu a0, a1, here", "bge t0, t1, there"],
        "call": ["jal here", "jal t0, there", "c.jalr a5", "jalr ra, 8(ra)", "c.jalr t0"],
        "return": ["c.jr ra", "c.jr t0", ".insn i 0x67, 0, zero, ra, 0"],
        "system": ["ecall", "c.ebreak"], "interrupt-return": ["mret", "sret"],
    },
}


@pytest.mark.parametrize("isa", FLOW)
def test_each_idiom_has_its_flow(isa):
    cases = [(line, kind) for kind, lines in FLOW[isa].items() for line in lines]
    listed = assemble(isa, [line for line, _ in cases])
    labels = {"here": 0, "there": listed[-1].address + len(listed[-1].code)}
    for (line, kind), one, decoded in zip(cases, listed, decode(isa, listed), strict=True):
        assert (line, decoded.kind + "?" * decoded.conditional, decoded.size) == (line, kind, len(one.code))
        if line.split()[-1] in labels:
            assert (line, decoded.target) == (line, labels[line.split()[-1]])


@pytest.mark.parametrize("isa", ["arm", "thumb"])
def test_a_link_by_hand_is_noticed(isa):
    assert [one.links_next for one in decode(isa, assemble(isa, ["mov lr, pc", "mov lr, r0"]))] == [True, False]


@pytest.mark.parametrize("isa", ISAS)
def test_an_instruction_cut_short_is_refused(isa):
    one = assemble(isa, [{"riscv64": "jal here"}.get(isa, "bl here" if "a" in isa or "th" in isa else "call here")])[0]
    assert decode(isa, [one._replace(code=one.code[:-1])])[0].size == 0


CONDITION = "(eq|ne|cs|cc|mi|pl|vs|vc|hi|ls|ge|lt|gt|le)?"
X86_RULES = [("call", r"(\w+ )?call "), ("return", r"(\w+ )?ret"),
             ("jump", r"(\w+ )?(j\w+|xbegin) "), ("system", r"syscall|int3? ")]
OBJDUMP_RULES = {
    "x86_64": X86_RULES, "i386": X86_RULES,
    "aarch64": [("call", r"blr? "), ("return", r"ret"), ("jump", r"(b|br|b\.\w+|[ct]bn?z) "), ("system", r"svc|brk")],
    "thumb": [("jump", rf"b{CONDITION}(\.[nw])? |cbn?z|tb[bh]"), ("call", rf"blx?{CONDITION} "),
              ("return", rf"bx{CONDITION} lr|pop.*pc|ldm\S* sp.*pc|ldr\S* pc, \[sp|mov\S* pc, lr"),
              ("jump", r"bx|(ldr|mov|add)\S* pc,"), ("system", r"svc|bkpt")],
    "riscv64": [("call", r"jalr? (?!t1,)"), ("return", r"ret|jr t0"), ("jump", r"j|b"), ("system", r"ecall|ebreak")],
}


@pytest.mark.parametrize("isa", OBJDUMP_RULES)
def test_flow_agrees_with_objdump_on_libc(isa):
    # The static library has the symbols that tell objdump code from data.
    archive = run(tool(isa, "gcc"), "-print-file-name=libc.a").stdout.strip()
    Path("main.c").write_text("#include <stdio.h>\nint main(int count, char **words) { printf(words[0], count); }\n")
    run(tool(isa, "gcc"), "-static", "-w", "main.c", archive, "-o", "static")
    listed = [one for one in objdump(isa, "static", "-j", ".text")[:30000] if not one.mnemonic.startswith(".")]
    if isa == "thumb":
        starts = re.findall(r"^(\w+) t \$([at])", run(tool(isa, "nm"), "-n", "--special-syms", "static").stdout, re.M)
        arm = [range(int(a, 16), int(b, 16)) for (a, mode), (b, _) in zip(starts, starts[1:]) if mode == "a"]
        listed = [one for one in listed if not any(one.address in stretch for stretch in arm)]
    assert len(listed) > 20000
    rules = [(kind, re.compile(pattern)) for kind, pattern in OBJDUMP_RULES[isa]]
    for one, decoded in zip(listed, decode(isa, listed)):
        text = f"{one.mnemonic} {one.operands}"
        kind = next((kind for kind, pattern in rules if pattern.match(text)), "next")
        if one.code == b"\xe8\0\0\0\0" and isa == "i386":
            kind = "next"
        if one.code[0] == 0x9b and isa in ("x86_64", "i386"):  # objdump joins fwait to the next instruction.
            continue
        assert (text, decoded.kind, decoded.size) == (text, kind, len(one.code))
        target = re.search(r"(?<![#@] )\b([0-9a-f]+) <", text)
        if target and kind in ("jump", "call"):
            assert (text, decoded.target) == (text, int(target[1], 16))


# Each is (line, class, extension); a plus after the class marks arithmetic.
ARM_CLASSES = [
    ("ldr r0, [r1]", "load", "base"), ("push {r4, lr}", "store", "base"), ("mla r0, r1, r2, r3", "integer+", "base"),
    ("cmp r0, r1", "integer", "base"), ("ldrex r0, [r1]", "atomic", "base"), ("pop {r4, pc}", "return", "base"),
    ("vfma.f64 d0, d1, d2", "scalar float+", "VFP"), ("vadd.f32 d0, d1, d2", "vector 64-bit+", "NEON"),
    ("vmul.i32 q0, q1, q2", "vector 128-bit+", "NEON"), ("vld1.32 {d0}, [r0]", "load", "NEON"),
    ("vldr d0, [r0]", "load", "VFP"), ("pld [r0]", "prefetch", "base"), ("mov r0, r1", "move", "base"),
]
CLASSES = {
    "x86_64": [
        ("mov eax, [rdi]", "load", "base"), ("mov [rdi], eax", "store", "base"), ("mov eax, 1", "move", "base"),
        ("pop rbx", "load", "base"), ("add eax, [rdi]", "integer+", "base"), ("lea rax, [rdi+1]", "integer+", "base"),
        ("cmp eax, 1", "integer", "base"), ("lock add [rdi], eax", "atomic", "base"),
        ("nop dword ptr [rax]", "nop", "base"),
        ("xchg [rdi], eax", "atomic", "base"), ("rep movsb", "string", "base"), ("movsd xmm0, [rdi]", "load", "SSE2"),
        ("addsd xmm0, xmm1", "scalar float+", "SSE2"), ("addps xmm0, xmm1", "vector 128-bit+", "SSE"),
        ("pxor xmm0, xmm0", "move", "SSE2"), ("pminsd xmm0, xmm1", "vector 128-bit+", "SSE4.1"),
        ("cvttsd2si eax, xmm0", "scalar float+", "SSE2"), ("fmul st, st(1)", "scalar float+", "x87"),
        ("vfmadd231sd xmm0, xmm1, xmm2", "scalar float+", "FMA"),
        ("vpaddd ymm0, ymm1, ymm2", "vector 256-bit+", "AVX2"),
        ("vpermq ymm0, ymm1, 1", "vector 256-bit", "AVX2"),
        ("vaddpd zmm0, zmm1, zmm2", "vector 512-bit+", "AVX-512"),
        ("vbroadcastss ymm0, xmm1", "vector 256-bit", "AVX2"), ("vmovups [rdi], ymm0", "store", "AVX"),
        ("endbr64", "nop", "CET"), ("prefetcht0 [rdi]", "prefetch", "SSE"), ("cpuid", "system", "base"),
    ],
    "i8086": [("mov ax, [bx+si]", "load", "base"), ("add ax, 0x1234", "integer+", "base")],
    "aarch64": [
        ("ldp x0, x1, [sp]", "load", "base"), ("str q0, [x0]", "store", "NEON"),
        ("madd x0, x1, x2, x3", "integer+", "base"),
        ("fmadd d0, d1, d2, d3", "scalar float+", "FP"), ("fmla v0.4s, v1.4s, v2.4s", "vector 128-bit+", "NEON"),
        ("add v0.2s, v1.2s, v2.2s", "vector 64-bit+", "NEON"), ("zip1 v0.4s, v1.4s, v2.4s", "vector 128-bit", "NEON"),
        ("ldaxr w0, [x1]", "atomic", "base"), ("ldaddal w0, w1, [x2]", "atomic", "LSE"), ("dmb ish", "atomic", "base"),
        ("casl x0, x1, [sp]", "atomic", "LSE"), ("fmla z0.s, p0/m, z1.s, z2.s", "vector scalable+", "SVE"),
        ("ld1w z0.s, p0/z, [x0]", "load", "SVE"), ("paciasp", "nop", "PAuth"), ("mrs x0, tpidr_el0", "system", "base"),
    ],
    "arm": ARM_CLASSES, "thumb": ARM_CLASSES,
    "riscv64": [
        ("ld t0, 8(t1)", "load", "base"), ("c.sd a0, 8(a1)", "store", "C"), ("mul a0, a1, a2", "integer+", "M"),
        ("amoadd.w a0, a1, (a2)", "atomic", "A"), ("fmadd.d fa0, fa1, fa2, fa3", "scalar float+", "D"),
        ("vfadd.vv v1, v2, v3", "vector scalable+", "V"), ("vle32.v v1, (a0)", "load", "V"),
    ],
}


@pytest.mark.parametrize("isa", CLASSES)
def test_classes_and_extensions(isa):
    lines = [line for line, _, _ in CLASSES[isa]]
    decoded = zip(lines, decode(isa, assemble(isa, lines)))
    assert [(line, one.group + "+" * one.arithmetic, one.extension) for line, one in decoded] == CLASSES[isa]


@pytest.mark.parametrize("isa, lines", [
    ("thumb", ["ite eq", "addeq r0, r0, r1", "movne r0, #1", "adds r0, r0, r1"]),
    ("aarch64", ["ldaddal w0, w1, [x2]", "casl x0, xzr, [sp]", "swpab w3, w4, [x5]", "bti c", "retaa"]),
])
def test_text_is_what_was_assembled(isa, lines):
    assert [one.text for one in decode(isa, assemble(isa, lines))] == lines


def test_an_it_block_does_not_reach_an_instruction_elsewhere():
    block, add = assemble("thumb", ["it eq", "addeq r0, r0, r1"])
    assert decode("thumb", [block, add._replace(address=0x100)])[1].mnemonic == "adds"
