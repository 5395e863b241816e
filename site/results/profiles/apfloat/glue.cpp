// glue OPERATION FROM TO: for each line of hex operands, the result in hex.
#include <iostream>
#include <llvm/ADT/APFloat.h>
#include <map>

using llvm::APFloat;
#define FORMAT(name) {#name, &APFloat::name()}
const std::map<std::string, const llvm::fltSemantics *> FORMATS = {
    FORMAT(IEEEdouble), FORMAT(IEEEsingle), FORMAT(IEEEhalf), FORMAT(BFloat), FORMAT(FloatTF32),
    FORMAT(Float8E4M3FN), FORMAT(Float8E5M2), FORMAT(Float6E2M3FN), FORMAT(Float6E3M2FN), FORMAT(Float4E2M1FN),
    FORMAT(Float8E8M0FNU), FORMAT(Float8E4M3), FORMAT(Float8E3M4), FORMAT(Float8E4M3FNUZ),
    FORMAT(Float8E5M2FNUZ), FORMAT(Float8E4M3B11FNUZ)};

int main(int, char **arguments) {
    const std::string operation = arguments[1];
    const auto &from = *FORMATS.at(arguments[2]), &to = *FORMATS.at(arguments[3]);
    const auto nearest = APFloat::rmNearestTiesToEven;
    auto next = [&] {
        uint64_t code;
        std::cin >> std::hex >> code;
        return APFloat(from, llvm::APInt(APFloat::getSizeInBits(from), code));
    };
    while (!(std::cin >> std::ws).eof()) {
        APFloat y = next();
        // A caller must not ask for what the format has no code for.
        if (y.isNaN() ? !APFloat::semanticsHasNaN(to) : y.isNegative() && !APFloat::semanticsHasSignedRepr(to))
            return 1;
        bool is_inexact;
        if (operation == "convert") y.convert(to, nearest, &is_inexact);
        if (operation == "add") y.add(next(), nearest);
        if (operation == "mul") y.multiply(next(), nearest);
        if (operation == "div") y.divide(next(), nearest);
        if (operation == "fma") {
            APFloat factor = next();
            y.fusedMultiplyAdd(factor, next(), nearest);
        }
        std::cout << std::hex << y.bitcastToAPInt().getZExtValue() << '\n';
    }
}
