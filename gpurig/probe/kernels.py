"""The probe's kernels, and the results that they should give.

They are written in a version of PTX so old that every driver can compile it for every card.
"""

THREADS = 256
MULTIPLIER = 2654435761
# Independent chains hide an FMA's latency, and Kepler needs them to issue two at once.
CHAINS = 8
# With this many FMAs in each round, the loop's three instructions are under 1% of the work.
FMAS_PER_CHAIN = 64
# Four 16-byte loads in flight for each thread keep the memory bus full.
LOADS = 4

_HEADER = ".version 4.0\n.target sm_30\n.address_size 64\n"
# %r0 is the thread's number in the grid, %r1 the count of threads, and %rd0 its word of `out`.
_PROLOGUE = """
    .reg .pred %p<1>;
    .reg .b32 %r<32>;
    .reg .b64 %rd<8>;
    .reg .f32 %f<16>;
    mov.u32 %r2, %ctaid.x;
    mov.u32 %r3, %ntid.x;
    mov.u32 %r4, %tid.x;
    mov.u32 %r5, %nctaid.x;
    mad.lo.u32 %r0, %r2, %r3, %r4;
    mul.lo.u32 %r1, %r5, %r3;
    ld.param.u64 %rd1, [out];
    cvta.to.global.u64 %rd1, %rd1;
    mul.wide.u32 %rd2, %r0, 4;
    add.u64 %rd0, %rd1, %rd2;
"""


def _kernel(name: str, parameters: str, *body: str) -> str:
    lines = "".join(f"    {line}\n" for line in body)
    signature = f".visible .entry {name}(.param .u64 out, {parameters})"
    # With more registers, a multiprocessor could not hold all of its threads.
    return f"{_HEADER}{signature} .maxnreg 32\n{{{_PROLOGUE}{lines}    ret;\n}}\n"


# out[i] = i * MULTIPLIER + seed, for each of `rounds` words of each thread.
FILL = _kernel(
    "fill",
    ".param .u32 seed, .param .u32 rounds",
    "ld.param.u32 %r6, [seed];",
    "ld.param.u32 %r7, [rounds];",
    "mul.wide.u32 %rd3, %r1, 4;",
    "AGAIN:",
    f"mad.lo.u32 %r8, %r0, {MULTIPLIER}, %r6;",
    "st.global.u32 [%rd0], %r8;",
    "add.u32 %r0, %r0, %r1;",
    "add.u64 %rd0, %rd0, %rd3;",
    "sub.u32 %r7, %r7, 1;",
    "setp.ne.u32 %p0, %r7, 0;",
    "@%p0 bra AGAIN;",
)

# out[thread] = the sum of the words that the thread read: LOADS * 4 in each round.
SUM = _kernel(
    "sum",
    ".param .u64 words, .param .u32 rounds",
    "ld.param.u64 %rd3, [words];",
    "cvta.to.global.u64 %rd3, %rd3;",
    "ld.param.u32 %r7, [rounds];",
    "mul.wide.u32 %rd4, %r0, 16;",
    "add.u64 %rd3, %rd3, %rd4;",
    "mul.wide.u32 %rd4, %r1, 16;",
    "mov.u32 %r6, 0;",
    "AGAIN:",
    *(
        line
        for first in range(8, 8 + 4 * LOADS, 4)
        for line in (
            "ld.global.v4.u32 {%s}, [%%rd3];" % ", ".join(f"%r{first + n}" for n in range(4)),
            "add.u64 %rd3, %rd3, %rd4;",
        )
    ),
    *(f"add.u32 %r6, %r6, %r{register};" for register in range(8, 8 + 4 * LOADS)),
    "sub.u32 %r7, %r7, 1;",
    "setp.ne.u32 %p0, %r7, 0;",
    "@%p0 bra AGAIN;",
    "st.global.u32 [%rd0], %r6;",
)

# Chain n starts at n + the thread's number in its block, and repeats x = x * factor + step.
# out[thread] is the sum of the chains. Both factor and step are 1, but they are parameters so that
# the compiler cannot simplify the arithmetic.
FMA = _kernel(
    "fmas",
    ".param .f32 factor, .param .f32 step, .param .u32 rounds",
    "ld.param.f32 %f14, [factor];",
    "ld.param.f32 %f15, [step];",
    "ld.param.u32 %r7, [rounds];",
    "cvt.rn.f32.u32 %f0, %r4;",
    *(f"add.f32 %f{chain}, %f{chain - 1}, %f15;" for chain in range(1, CHAINS)),
    "AGAIN:",
    *[f"fma.rn.f32 %f{chain}, %f{chain}, %f14, %f15;" for chain in range(CHAINS)] * FMAS_PER_CHAIN,
    "sub.u32 %r7, %r7, 1;",
    "setp.ne.u32 %p0, %r7, 0;",
    "@%p0 bra AGAIN;",
    *(f"add.f32 %f0, %f0, %f{chain};" for chain in range(1, CHAINS)),
    "st.global.f32 [%rd0], %f0;",
)


def filled(index: int, seed: int) -> int:
    """Return the word that FILL writes at `index`."""
    return (index * MULTIPLIER + seed) % 2**32


def sum_of_filled(count: int, seed: int) -> int:
    """Return the 32-bit sum of the first `count` words that FILL writes."""
    return (count * (count - 1) // 2 * MULTIPLIER + count * seed) % 2**32


def sum_of_chains(thread: int, rounds: int) -> int:
    """Return the value that FMA writes for a thread. A float holds it exactly below 2 ** 24."""
    return CHAINS * (thread % THREADS + rounds * FMAS_PER_CHAIN) + sum(range(CHAINS))
