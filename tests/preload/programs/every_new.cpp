// Uses each form of new and delete on a small and on a large block.
#include <cstddef>
#include <initializer_list>
#include <new>

int main() {
  constexpr std::align_val_t kAlign{64};
  for (const std::size_t size : {std::size_t{128}, std::size_t{1} << 20}) {
    operator delete(operator new(size));
    operator delete(operator new(size), size);
    operator delete(operator new(size, std::nothrow), std::nothrow);
    operator delete[](operator new[](size));
    operator delete[](operator new[](size), size);
    operator delete[](operator new[](size, std::nothrow), std::nothrow);
    operator delete(operator new(size, kAlign), kAlign);
    operator delete(operator new(size, kAlign), size, kAlign);
    operator delete(operator new(size, kAlign, std::nothrow), kAlign, std::nothrow);
    operator delete[](operator new[](size, kAlign), kAlign);
    operator delete[](operator new[](size, kAlign), size, kAlign);
    operator delete[](operator new[](size, kAlign, std::nothrow), kAlign, std::nothrow);
  }
}
