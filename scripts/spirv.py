"""The changes that Slang's SPIR-V needs before drivers get it. The numbers are those of the SPIR-V specification."""

import struct

HEADER_WORDS = 5
ID_BOUND = 3
TYPE_INT, TYPE_POINTER, CONSTANT, SPEC_CONSTANT, DECORATE, BARRIER, TYPE_MATRIX = 21, 32, 43, 50, 71, 224, 4456
DEBUG_OPCODES = {3, 5, 6}  # OpSource, OpName and OpMemberName
POINTER_MAKERS = {55, 59, 65}  # OpFunctionParameter, OpVariable and OpAccessChain
# Where OpLoad, OpStore and OpCooperativeMatrixLoadKHR have their pointer and their flags.
MEMORY_ACCESSES = {61: (3, 4), 62: (1, 3), 4457: (3, 6)}
SPEC_ID = 1
WORKGROUP = 4
NON_PRIVATE = 0x20
MAKE_AVAILABLE_AND_VISIBLE = 0x6000
MATRIX_SHAPE_IDS = (17, 18, 19)


def instructions_of(spirv: bytes) -> list[list[int]]:
    """The header comes first, and its magic number is no opcode that matters here.

    An instruction's first word has its length above its opcode.
    """
    words = list(struct.unpack(f"<{len(spirv) // 4}I", spirv))
    found, at = [words[:HEADER_WORDS]], HEADER_WORDS
    while at < len(words):
        found.append(words[at : at + (words[at] >> 16)])
        at += len(found[-1])
    return found


def opcode(instruction: list[int]) -> int:
    return instruction[0] & 0xFFFF


def specialize_matrix_shapes(code: list[list[int]]) -> None:
    """Gives matrix types the constants of matrices.slangh, which moves those and their type ahead of the first."""
    matrices = [each for each in code if opcode(each) == TYPE_MATRIX]
    by_spec_id = {each[3]: each[1] for each in code if opcode(each) == DECORATE and each[2] == SPEC_ID}
    rows, tokens, depth = shape = [by_spec_id[number] for number in MATRIX_SHAPE_IDS]
    values = {each[2]: each[3] for each in code if opcode(each) == CONSTANT}
    for matrix in matrices:
        matrix[4:6] = [(rows, depth), (depth, tokens), (rows, tokens)][values[matrix[6]]]
    constants = [each for each in code if opcode(each) == SPEC_CONSTANT and each[2] in shape]
    integer = next(each for each in code if opcode(each) == TYPE_INT and each[1] == constants[0][1])
    for each in [integer, *constants]:
        if code.index(each) > code.index(matrices[0]):
            code.remove(each)
            code.insert(code.index(matrices[0]), each)


def make_shared_memory_visible(code: list[list[int]]) -> None:
    """Matrices need Vulkan's memory model, in which a barrier orders only what is marked. Slang marks nothing."""
    pointer_types = {each[1] for each in code if opcode(each) == TYPE_POINTER and each[2] == WORKGROUP}
    shared = {each[2] for each in code if opcode(each) in POINTER_MAKERS and each[1] in pointer_types}
    for each in code:
        pointer, flags = MEMORY_ACCESSES.get(opcode(each), (0, 0))
        if pointer and each[pointer] in shared:
            each[flags : flags + 1] = [sum(each[flags : flags + 1]) | NON_PRIVATE]
            each[0] = len(each) << 16 | opcode(each)
    (semantics,) = {each[3] for each in code if opcode(each) == BARRIER}
    constant = next(each for each in code if opcode(each) == CONSTANT and each[2] == semantics)
    own = [*constant[:2], code[0][ID_BOUND], constant[3] | MAKE_AVAILABLE_AND_VISIBLE]
    code[0][ID_BOUND] += 1
    code.insert(code.index(constant), own)
    for each in code:
        if opcode(each) == BARRIER:
            each[3] = own[2]


def finished(spirv: bytes) -> bytes:
    code = instructions_of(spirv)
    if TYPE_MATRIX in map(opcode, code):
        specialize_matrix_shapes(code)
        make_shared_memory_visible(code)
    # Older drivers refuse a module whose source is said to be Slang.
    words = [word for each in code if opcode(each) not in DEBUG_OPCODES for word in each]
    return struct.pack(f"<{len(words)}I", *words)
