// Glue OPERATION: for each line of operands, the result in hex.
import java.io.*;
import jdk.incubator.vector.Float16;

public class Glue {
    public static void main(String[] arguments) throws IOException {
        var out = new PrintWriter(System.out);
        new BufferedReader(new InputStreamReader(System.in))
            .lines()
            .forEach(line -> out.println(Integer.toHexString(answer(arguments[0], line.split(" ")))));
        out.flush();
    }

    static int answer(String operation, String[] words) {
        return switch (operation) {
            case "from_float" -> Float.floatToFloat16(Float.intBitsToFloat((int) bits(words[0]))) & 0xffff;
            case "from_double" -> code(Float16.valueOf(Double.longBitsToDouble(bits(words[0]))));
            case "to_float" -> Float.floatToRawIntBits(Float.float16ToFloat((short) bits(words[0])));
            case "add" -> code(Float16.add(half(words[0]), half(words[1])));
            case "mul" -> code(Float16.multiply(half(words[0]), half(words[1])));
            case "div" -> code(Float16.divide(half(words[0]), half(words[1])));
            case "sqrt" -> code(Float16.sqrt(half(words[0])));
            case "fma" -> code(Float16.fma(half(words[0]), half(words[1]), half(words[2])));
            case "minimum" -> code(Float16.min(half(words[0]), half(words[1])));
            case "parse" -> code(Float16.valueOf(spelt(words[0])));
            default -> throw new IllegalArgumentException(operation);
        };
    }

    static String spelt(String text) { return text.replaceAll("(?i)inf(inity)?", "Infinity").replaceAll("(?i)nan", "NaN"); }
    static long bits(String word) { return Long.parseUnsignedLong(word, 16); }
    static Float16 half(String word) { return Float16.shortBitsToFloat16((short) bits(word)); }
    static int code(Float16 value) { return Float16.float16ToRawShortBits(value) & 0xffff; }
}
