# IR level Instrumentation Flag
:ir
unit.c;helper
# Func Hash:
18446744073709551615
# Num Counters:
2
# Counter Values:
7
0

# Num Bitmap Bytes:
$1
# Bitmap Byte Values:
0x3

# Num Value Kinds:
1
# ValueKind = IPVK_IndirectCallTarget:
0
# NumValueSites:
2
1
main:5
0

main
# Func Hash:
9
# Num Counters:
1
# Counter Values:
1
