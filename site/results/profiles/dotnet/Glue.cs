// glue OPERATION: for each line of operands, the result in hex.
using System.Globalization;
using System.Text.RegularExpressions;
using static System.BitConverter;

using var output = new StreamWriter(Console.OpenStandardOutput());
while (Console.ReadLine()?.Split(' ') is { } words)
{
    ulong Bits(int index) => Convert.ToUInt64(words[index], 16);
    Half At(int index) => UInt16BitsToHalf((ushort)Bits(index));
    uint code = args[0] == "to_float" ? SingleToUInt32Bits((float)At(0)) : HalfToUInt16Bits(args[0] switch
    {
        "from_float" => (Half)UInt32BitsToSingle((uint)Bits(0)),
        "from_double" => (Half)UInt64BitsToDouble(Bits(0)),
        "add" => At(0) + At(1),
        "mul" => At(0) * At(1),
        "div" => At(0) / At(1),
        "sqrt" => Half.Sqrt(At(0)),
        "fma" => Half.FusedMultiplyAdd(At(0), At(1), At(2)),
        "minimum" => Half.Min(At(0), At(1)),
        "minimum_number" => Half.MinNumber(At(0), At(1)),
        "parse" => Half.Parse(Regex.Replace(words[0], "(?i)inf(inity)?", "Infinity"), CultureInfo.InvariantCulture),
        _ => throw new ArgumentException(args[0]),
    });
    output.WriteLine(code.ToString("x"));
}
