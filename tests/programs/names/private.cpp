// gcc gives no linkage names to what is private to a unit.
#include "inner.h"

volatile int sink;

namespace
{
namespace geometry
{
struct Shape {
    __attribute__((always_inline)) void only_inlined()
    {
        SPOT(in_method);
    }
};

inline __attribute__((always_inline)) void also_outlined(int value)
{
    sink = value * 12345;
}
} // namespace geometry
} // namespace

struct Widget {
    Widget();
    int overloaded(int);
    int overloaded(double);
};

Widget::Widget()
{
    sink = 5;
}

int Widget::overloaded(int value)
{
    return value + sink;
}

int Widget::overloaded(double value)
{
    return value > sink;
}

void (*volatile pointer)(int) = geometry::also_outlined;

int main(int argc, char **)
{
    geometry::Shape().only_inlined();
    geometry::also_outlined(argc);
    auto lambda = []() __attribute__((always_inline)) { SPOT(in_lambda); };
    lambda();
}
