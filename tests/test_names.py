"""The names in reports, on profiles of chosen addresses."""
import http.server
import re
import shutil
import socket
import threading
from pathlib import Path

import pytest
from binaries import address_of, build_with_id, line_of, own_copy, profile_of
from perf_file import KERNEL_MODE, PerfFile, build_id, padded, symbols
from support import BUILT, PROGRAMS, folded, info, needs, report, rows, run, sonde

SPOT_STACK = {("outer", "middle", "inner"): 1}


def stacks(path, *flags):
    return {stack[stack[0] == "[truncated]":]: weight for stack, weight in folded(path, *flags).items()}


def names(path, *flags):
    return sorted(row["name"] for row in report(path, *flags)["rows"])


def every_address(program, *functions):
    return [start + i for name, (start, size) in symbols(program).items() if not functions or name in functions
            for i in range(size)]


@pytest.mark.parametrize("flags", [("-no-pie",), *((f"-fuse-ld={name}",) for name in ("bfd", "gold", "lld", "mold"))])
def test_offsets_become_addresses_with_any_linker(flags):
    program = build_with_id("names/chain.c", "-O2", "-g", *flags)
    assert stacks(profile_of(program, [address_of(program, "spot")])) == SPOT_STACK


def test_a_return_address_names_the_call_before_it():
    program = build_with_id("names/parts.c", "-O2", "-g")
    start, size = symbols(program)["has_cold.cold"]  # It ends with a call that never returns.
    [stack] = stacks(profile_of(program, [[symbols(program)["main"][0], start + size]]))
    assert (stack[0], stack[-1]) == ("has_cold", "main")


def test_lines():
    program = build_with_id("names/chain.c", "-O2", "-g")
    [row] = [row for row in report(profile_of(program, [address_of(program, "spot")]), "--by", "line")["rows"]
             if row["self"]]
    assert f"inner.h:{line_of('names/inner.h', 'line of inner')}" in row["name"]


@pytest.mark.parametrize("debug", ["-g", "-g0"])
def test_parts_and_clones_are_their_function(debug):
    program = build_with_id("names/parts.c", "-O2", debug)
    assert {"has_cold.cold", "has_clone.constprop.0", "has_part.part.0"} <= set(symbols(program))
    data = profile_of(program, every_address(program))
    assert names(data) == ["_start", "complain", "has_clone", "has_cold", "has_part", "main", "public_name"]
    assert all(len(set(stack)) == len(stack) for stack in stacks(data))


def test_stripped_code_is_grouped_and_never_takes_a_neighbours_name():
    library = own_copy("names/library.c", "-O0", "-shared", "-fPIC", name="libhot.so")
    known = symbols(library)
    addresses = every_address(library)
    run("strip", library)
    data = profile_of(library, addresses)
    assert {name: row["self"] for name, row in rows(data).items()} == {
        name if name == "exported" else f"libhot.so+{start:#x}": size for name, (start, size) in known.items() if size}
    assert info(data)["quality"]["named"] == pytest.approx(known["exported"][1] / len(addresses), abs=0.001)
    verdict = "".join(sonde("info", data).stdout.split())
    assert build_id(library).hex() in verdict and "stripped" in verdict and ".build-id" in verdict


@pytest.mark.parametrize("style", ["gnu", "sysv"])
def test_a_library_with_no_section_table(style):
    library = own_copy("names/library.c", "-O0", "-shared", "-fPIC", f"-Wl,--hash-style={style}", name="lib.so")
    hidden = symbols(library)["first_hidden"][0]
    data = profile_of(library, every_address(library, "exported", "first_hidden"))
    contents = library.read_bytes()
    library.write_bytes(contents[:40] + bytes(8) + contents[48:60] + bytes(4) + contents[64:])
    assert names(data) == ["exported", f"lib.so+{hidden:#x}"]


def test_the_body_behind_a_vdso_jump_has_its_name():
    library = own_copy("names/vdso.c", "-O2", "-shared", "-fPIC")
    data = profile_of(library, every_address(library))
    run("strip", library)
    assert names(data) == ["__vdso_clock_gettime"]


def test_private_cxx_functions():
    program = build_with_id("names/private.cpp", "-O2", "-g")
    shown = names(profile_of(program, every_address(program)))
    assert "(anonymous namespace)::geometry::Shape::only_inlined" in shown
    assert [name for name in shown if "outlined" in name] == ["(anonymous namespace)::geometry::also_outlined(int)"]
    assert any(re.fullmatch(r"main::\{lambda:\d+\}::operator\(\)", name) for name in shown)
    assert {"Widget::Widget()", "Widget::overloaded(int)", "Widget::overloaded(double)"} <= set(shown)
    assert "_ZN6Widget10overloadedEi" in names("perf.data", "--no-demangle")


@pytest.mark.parametrize("compiler, flags", [("g++", ("-flto",)), ("clang++", ())])
def test_an_inlined_copy_and_the_outlined_one_are_one_row(compiler, flags):
    program = build_with_id("names/private.cpp", "-O2", "-g", *flags, compiler=compiler)
    data = profile_of(program, every_address(program))
    assert len([name for name in names(data) if "also_outlined" in name]) == 1
    assert {len(stack) for stack in stacks(data) if "also_outlined" in stack[-1]} == {1, 2}


@needs("rustc")
@pytest.mark.parametrize("flags", [(), ("-Csymbol-mangling-version=v0",), ("-Csplit-debuginfo=packed",)])
def test_rust(flags):
    run("rustc", "-O", "-g", "-Cpanic=abort", "--crate-type=cdylib", "-Clink-arg=-Wl,--build-id", *flags,
        PROGRAMS / "names/generic.rs")
    library = Path("libgeneric.so").resolve()
    shown = names(profile_of(library, every_address(library)))
    assert shown.count("generic::entry") == 1 and any(name.startswith("generic::scramble") for name in shown)
    assert len(shown) == len(set(shown)) and not [name for name in shown if re.search(r"^_[RZ]|::h[0-9a-f]{16}", name)]


@needs("go")
@pytest.mark.parametrize("mode", ["exe", "pie"])
def test_go_keeps_its_names_when_stripped(mode):
    run("go", "build", f"-buildmode={mode}", "-o", "app", PROGRAMS / "names/program.go",
        env={"GOCACHE": str(BUILT / "go-cache"), "GOTOOLCHAIN": "local"})
    data = profile_of(Path("app").resolve(), [symbols("app")["main.cold"][0]], identity=b"")
    assert names(data, "--sysroot", "/") == ["main.cold"]
    run("strip", "app")
    assert names(data, "--sysroot", "/") == ["main.cold"]


def test_a_rebuilt_binary_is_refused_until_the_right_one_is_found():
    app = own_copy("names/chain.c", "-O2", "-g")
    data = profile_of(app, [address_of(app, "spot")])
    Path("kept/deep").mkdir(parents=True)
    app.rename("kept/deep/renamed")
    shutil.copy(build_with_id("names/parts.c", "-O2", "-g"), app)
    assert names(data)[0].startswith("app+0x")
    assert "build id differs" in " ".join(sonde("info", data).stdout.split())
    assert stacks(data, "--symbols", "kept") == SPOT_STACK


def test_with_no_build_id_only_the_user_can_vouch_for_a_file():
    app = own_copy("names/chain.c", "-O2", "-g")
    data = profile_of(app, [address_of(app, "spot")], identity=b"")
    assert names(data)[0].startswith("app+0x")
    assert stacks(data, "--sysroot", "/") == stacks(data, "--symbols", ".") == SPOT_STACK


@pytest.mark.parametrize("linker", ["bfd", "gold", "lld", "mold"])
def test_a_debug_file_alone_is_enough(linker):
    app = own_copy("names/chain.c", "-O2", "-g", f"-fuse-ld={linker}")
    data = profile_of(app, [address_of(app, "spot")])
    run("objcopy", "--only-keep-debug", app, "app.debug")
    app.unlink()
    assert stacks(data, "--symbols", ".") == SPOT_STACK


def stripped_profile():
    """Leaves the unstripped binary in the folder "full"."""
    app = own_copy("names/chain.c", "-O2", "-g")
    data = profile_of(app, [address_of(app, "spot")])
    Path("full").mkdir()
    shutil.copy(app, "full/app")
    run("strip", app)
    return data


def test_stored_names_outlive_the_binary_and_can_be_improved():
    sonde("export", stripped_profile(), "--to", "sonde", "-o", "poor.sonde")
    Path("app").unlink()
    assert names("poor.sonde")[0].startswith("app+0x")
    sonde("export", "poor.sonde", "--symbols", "full", "--to", "sonde", "-o", "good.sonde")
    run("strip", "full/app")
    assert stacks("good.sonde") == stacks("good.sonde", "--symbols", "full") == SPOT_STACK


def test_a_missing_dwo_file_is_reported_until_it_is_found():
    run("gcc", "-O2", "-g", "-gsplit-dwarf", "-c", PROGRAMS / "names/chain.c")
    run("gcc", "-Wl,--build-id", "chain.o", "-o", "app")
    Path("moved").mkdir()
    Path("chain.dwo").rename("moved/chain.dwo")
    sonde("export", profile_of(Path("app").resolve(), [address_of("app", "spot")]), "--to", "sonde", "-o", "stored")
    assert stacks("stored") == {("outer",): 1} and "chain.dwo" in sonde("report", "stored").stdout
    assert stacks("stored", "--symbols", "moved") == SPOT_STACK
    assert "chain.dwo" not in sonde("report", "stored", "--symbols", "moved").stdout


def test_long_names_are_demangled_and_exploding_ones_are_left():
    long_name = "_Z1f" + "".join(f"9Type{i:05}" for i in range(300))
    exploding = "_Z1f1AIiiE" + "".join(f"S_IS{digit}_S{digit}_E" for digit in "0123456789ABCDEFGHIJKLMNOPQRSTUVWXY")
    Path("stacks.folded").write_text(f"{long_name};{exploding};_ZN1a1bEv@plt 1\n")
    assert names("stacks.folded") == [exploding, "a::b()@plt", f"f({', '.join(f'Type{i:05}' for i in range(300))})"]


@pytest.mark.parametrize("mangled, shown", [
    ("_ZNKSt6ranges8ref_viewISt6vectorIjSaIjEEE4sizeEvQ11sized_rangeIT_E",
     "std::ranges::ref_view<std::vector<unsigned int, std::allocator<unsigned int> > >::size() const"),
    ("_ZSt12construct_atIjJjEQaant20is_unbounded_array_vIT_ErqXgsnwcvPvLi0E_S0_pispcl7declvalIT0_EEEEEPS0_S3_DpOS2_",
     "std::construct_at<unsigned int, unsigned int>"),
    ("_ZN9__gnu_cxxmiIPjEEDTmicldtfp_L_ZNKS_17__normal_iteratorIPKjSt6vectorIjSaIjEEE4baseEvEEcldtfp0_4baseEERKS8_"
     "RKNS2_IT_S7_EE", "__gnu_cxx::operator-<unsigned int*>"),
    ("_ZN5Queue4pushITkSt8integraljEEvT_", "Queue::push<"),
    ("_ZGVdN4v_sin", "_ZGVdN4v_sin"), ("_ZN5Queue4pu", "_ZN5Queue4pu")])
def test_names_with_constraints_are_demangled_as_far_as_can_be(mangled, shown):
    Path("stacks.folded").write_text(f"{mangled} 1\n")
    assert shown in names("stacks.folded")[0]


def kernel_profile(text_address, addresses, identity=b""):
    data = PerfFile()
    header = data.pack("iiQQQ", -1, 0, text_address, 1 << 26, text_address)
    header += data.pack("B3x20sII", len(identity), identity, 5, 2)
    data.add_with_trailer(10, header + padded("[kernel.kallsyms]_text"), -1, misc=KERNEL_MODE | bool(identity) << 14)
    for address in addresses:
        data.sample(1, [], kernel=[address])
    return data.write()


@pytest.mark.parametrize("slide", [0, 0x2a00000])
def test_kernel_names_from_a_copy_of_kallsyms(slide):
    text, module = 0xffffffff81000000, 0xffffffffc0000000
    Path("kallsyms").write_text(f"{text:x} T _text\r\n{text + 0x100:x} T schedule\r\n{text + 0x200:x} t idle.isra.0\r\n"
                                f"{text + 0x300:x} T _etext\r\n{module:x} t xfs_write\t[xfs]\r\n")
    data = kernel_profile(text + slide, [text + slide + 0x110, text + slide + 0x210, text + slide + 0x310, module + 8,
                                         module + slide + 16, module + 0x100000])
    assert all("+0x" in name for name in names(data))
    named = [name for name in names(data, "--kernel", "kallsyms") if "+0x" not in name]
    assert named == ["idle", "schedule"] + ["xfs_write"] * (slide == 0)


def test_kernel_names_from_a_vmlinux_that_moved():
    kernel = build_with_id("names/chain.c", "-O2", "-g", "-Wl,--defsym=_text=main")
    text = 0xffffffff9a000000
    spot = text + address_of(kernel, "spot") - address_of(kernel, "_text")
    assert stacks(kernel_profile(text, [spot], build_id(kernel)), "--kernel", kernel) == SPOT_STACK
    assert "+0x" in names(kernel_profile(text, [spot], b"x" * 20), "--kernel", kernel)[0]


def test_the_running_kernel_names_only_its_own_build_and_survives_a_damaged_cache():
    listing, notes = Path("/proc/kallsyms"), Path("/sys/kernel/notes")
    note = re.search(rb"\x14\0\0\0\x03\0\0\0GNU\0(.{20})", notes.read_bytes(), re.S) if notes.exists() else None
    found = re.findall(r"(?m)^(\w+) T (_text|schedule)$", listing.read_text()) if listing.exists() else []
    known = {name: int(address, 16) for address, name in found}
    if not note or not known.get("_text"):
        pytest.skip("the kernel's addresses are hidden")
    text, address = known["_text"] - 0x200000, known["schedule"] - 0x200000 + 4
    assert "+0x" in names(kernel_profile(text, [address], b"x" * 20))[0]
    data = kernel_profile(text, [address], note[1])
    assert names(data) == names(data) == ["schedule"]
    [cache] = Path(".cache/sonde/names").iterdir()
    assert cache.stat().st_mode & 0o077 == 0
    cache.write_bytes(cache.read_bytes().replace(b" schedule\0", b" scheduke\0"))
    assert names(data) == ["schedule"]


needs_debuginfod = pytest.mark.skipif(not list(Path("/usr/lib").glob("*/libdebuginfod.so.1")),
                                      reason="not installed: libdebuginfod")


@needs_debuginfod
@pytest.mark.parametrize("has_binary", [True, False])
def test_debuginfod_is_asked_only_on_request(has_binary):
    requests = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            body = Path("full/app" if self.path.endswith("debuginfo") else "stripped").read_bytes()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    data = stripped_profile()
    (shutil.copy if has_binary else shutil.move)("app", "stripped")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        env = {"DEBUGINFOD_URLS": f"http://127.0.0.1:{server.server_port}", "no_proxy": "*",
               "DEBUGINFOD_CACHE_PATH": str(Path("downloads").resolve())}
        assert "inner" not in sonde("report", data, env=env).stdout and not requests
        assert "inner" in sonde("report", data, "--debuginfod", env=env).stdout
        server.shutdown()


@needs_debuginfod
def test_a_silent_debuginfod_server_is_given_up_on():
    with socket.create_server(("127.0.0.1", 0)) as server:
        env = {"DEBUGINFOD_URLS": f"http://127.0.0.1:{server.getsockname()[1]}", "no_proxy": "*",
               "DEBUGINFOD_TIMEOUT": "1", "DEBUGINFOD_CACHE_PATH": str(Path("downloads").resolve())}
        text = sonde("report", stripped_profile(), "--debuginfod", env=env).stdout
    assert "did not answer" in " ".join(text.split())
