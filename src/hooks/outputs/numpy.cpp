#include "hooks/outputs/numpy.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "hooks/outputs/framework.hpp"
#include "hooks/outputs/numpy_tables.hpp"
#include "hooks/outputs/requester.hpp"

namespace trimtab::hooks::outputs {
namespace {

constinit CPython python{};
constinit NumpyTables tables;
constinit Range module_extent;
constinit std::atomic<bool> has_numpy = false;
/// Set once every wrapper is in place.
constinit AllocatorCode allocator;
constinit std::atomic<bool> misses_old_ufuncs = false;
constinit std::atomic<bool> misses_new_ufuncs = false;

/// The wrappers of one function. NumPy's are C: they throw nothing, and take only words.
template <int kId, class... Words>
struct Wrapper {
  static constinit inline std::atomic<Address> original = 0;

  static Address pass_on(Words... words) {
    return reinterpret_cast<Address (*)(Words...)>(original.load())(words...);
  }

  [[gnu::noinline]] static Address for_program(Words... words) {
    if (trimtab_requester == Requester::kProgram) return pass_on(words...);
    trimtab_requester = Requester::kProgram;
    const Address result = pass_on(words...);
    trimtab_requester = Requester::kUnknown;
    return result;
  }

  /// Returns `wrapper`, which will call `function`. It is 0 if that already calls another.
  static Address around(Address function, Address (*wrapper)(Words...) = for_program) {
    Address known = 0;
    const bool fits = original.compare_exchange_strong(known, function) || known == function;
    return fits ? reinterpret_cast<Address>(wrapper) : 0;
  }

  static bool lay(Address& place, Address (*wrapper)(Words...) = for_program) {
    const Address function = os::read_pointer(address_of(&place));
    const Address replacement = function != 0 ? around(function, wrapper) : 0;
    return replacement != 0 && os::exchange_pointer(address_of(&place), function, replacement);
  }
};

using A = Address;
using Empty = Wrapper<0, A, A, A, A>;
using EmptyLike = Wrapper<1, A, A, A, A>;
using UfuncOuter = Wrapper<2, A, A, A, A>;
using UfuncCall = Wrapper<3, A, A, A, A>;
using IteratorInit = Wrapper<4, A, A, A>;
using ApiNew = Wrapper<5, A, A, A, A, A, A, A, A, A>;
using ApiNewFromDescr = Wrapper<6, A, A, A, A, A, A, A, A>;
using ApiEmpty = Wrapper<7, A, A, A, A>;
using ApiNewLikeArray = Wrapper<8, A, A, A, A>;
using NewObject = Wrapper<9, A>;
using TrackData = Wrapper<10, A, A, A>;
using NewList = Wrapper<11, A>;
using NewDict = Wrapper<12>;
using HashBuiltin = Wrapper<13, A>;

/// With `where=`, a ufunc leaves elements of its output unwritten.
template <class Call>
Address call_ufunc(Address ufunc, Address arguments, Address count, Address keywords) {
  if (keywords != 0 && python.has_keyword(keywords, "where")) {
    return Call::for_program(ufunc, arguments, count, keywords);
  }
  return Call::pass_on(ufunc, arguments, count, keywords);
}

/// Where the object keeps the function that calls it. Null unless it is a ufunc.
Address* call_of_ufunc(Address object) {
  const Address type = python.type_of(object);
  const void* const name = pointer_to(python.field(type, TypeField::kName));
  if (std::strcmp(static_cast<const char*>(name), "numpy.ufunc") != 0) return nullptr;
  const std::size_t offset = python.field(type, TypeField::kVectorcallOffset);
  return offset != 0 ? &word_at(object + offset, 0) : nullptr;
}

void wrap_ufunc_call(Address* call) {
  if (call != nullptr && module_extent.contains(*call)) {
    UfuncCall::lay(*call, call_ufunc<UfuncCall>);
  }
}

// NumPy allocates a ufunc, stores its function, and then makes the container of its loops: a list,
// or from NumPy 2.5 a dict. A release that does otherwise is found out as it makes its own ufuncs.
constinit thread_local Address* new_ufunc_call = nullptr;

Address new_object(Address type) {
  const Address object = NewObject::pass_on(type);
  Address* const call = object != 0 ? call_of_ufunc(object) : nullptr;
  if (call == nullptr) return object;
  if (new_ufunc_call != nullptr) misses_new_ufuncs = true;
  *call = 0;
  new_ufunc_call = misses_new_ufuncs ? nullptr : call;
  return object;
}

template <class New, class... Words>
Address new_container(Words... words) {
  if (new_ufunc_call != nullptr && *new_ufunc_call != 0) {
    wrap_ufunc_call(std::exchange(new_ufunc_call, nullptr));
  }
  return New::pass_on(words...);
}

// The constructor of ndarray cannot be wrapped, since CPython compares it with each subclass's
// copy. So a thread is marked from when that has parsed its arguments until it has its block.
constinit thread_local bool is_constructing = false;

template <CPython::ParseArguments* CPython::* kParse>
int parse_arguments(Address arguments, Address keywords, const char* format, Address names, ...) {
  va_list results;
  va_start(results, names);
  const int parsed = (python.*kParse)(arguments, keywords, format, names, results);
  va_end(results);
  if (names != tables.ndarray_keywords || parsed == 0) return parsed;

  // An array over a buffer gets no block. The sixth result is a `PyArray_Chunk`, which has an
  // object's header, the buffer's owner, and then its address.
  Address buffer = 0;
  if (std::strcmp(format, "O&|O&O&LO&O&:ndarray") == 0) {
    va_start(results, names);
    for (int i = 0; i < 5; ++i) va_arg(results, Address);
    buffer = word_at(va_arg(results, Address), python.header_words + 1);
    va_end(results);
  }
  is_constructing = buffer == 0;
  return parsed;
}

/// NumPy tells tracemalloc of each array's block, however small, as soon as it has it.
Address track_data(Address domain, Address block, Address size) {
  is_constructing = false;
  return TrackData::pass_on(domain, block, size);
}

/// A built-in function's hash is made from the address of its code. A dict that has `np.empty` as
/// a key would lose it, so this hashes a copy that has the address from before.
Address hash_builtin(Address function) {
  const void* const definition = pointer_to(word_at(function, python.header_words));
  const Address original = definition == tables.empty         ? Empty::original.load()
                           : definition == tables.empty_like  ? EmptyLike::original.load()
                           : definition == tables.ufunc_outer ? UfuncOuter::original.load()
                                                              : 0;
  if (original == 0) return HashBuiltin::pass_on(function);

  // After its header, a `PyCFunctionObject` has its definition and its `self`.
  std::array<Address, 6> copy{};
  std::copy_n(&word_at(function, 0), python.header_words + 2, copy.begin());
  const MethodDefinition unwrapped{.name = 0, .function = original, .flags = 0};
  copy[python.header_words] = address_of(&unwrapped);
  return HashBuiltin::pass_on(address_of(copy.data()));
}

bool wrap_imports(const os::LoadedObjects& objects, const Candidate& candidate) {
  bool whole = true;
  bool parses = false;
  candidate.object.for_each_slot([&](const os::ImportSlot& slot) {
    const auto wrap = [&](std::string_view symbol, auto make) {
      if (slot.symbol == symbol) whole = wrap_slot(objects, candidate, slot, make) && whole;
    };
    const auto parser = [&](auto* replacement) {
      return [&parses, replacement](Address) {
        parses = true;
        return reinterpret_cast<Address>(replacement);
      };
    };
    wrap("_PyObject_GC_New", [](Address next) { return NewObject::around(next, new_object); });
    wrap("PyList_New", [](Address next) { return NewList::around(next, new_container<NewList>); });
    wrap("PyDict_New", [](Address next) { return NewDict::around(next, new_container<NewDict>); });
    wrap("PyTraceMalloc_Track", [](Address next) { return TrackData::around(next, track_data); });
    wrap("PyArg_ParseTupleAndKeywords", parser(parse_arguments<&CPython::parse_arguments>));
    wrap("_PyArg_ParseTupleAndKeywords_SizeT",
         parser(parse_arguments<&CPython::parse_sized_arguments>));
  });
  return whole && parses && NewObject::original != 0 && TrackData::original != 0;
}

bool wrap_tables() {
  // NumPy's ABI fixes the places in its C API.
  return Empty::lay(tables.empty->function) && EmptyLike::lay(tables.empty_like->function) &&
         UfuncOuter::lay(tables.ufunc_outer->function, call_ufunc<UfuncOuter>) &&
         IteratorInit::lay(python.field(tables.nditer_type, TypeField::kInit)) &&
         ApiNew::lay(word_at(tables.c_api, 93)) &&
         ApiNewFromDescr::lay(word_at(tables.c_api, 94)) &&
         ApiEmpty::lay(word_at(tables.c_api, 184)) &&
         ApiNewLikeArray::lay(word_at(tables.c_api, 277));
}

bool is_covered() { return !misses_old_ufuncs && !misses_new_ufuncs && UfuncCall::original != 0; }

}  // namespace

void wrap_numpy(const os::LoadedObjects& objects, const Candidate& candidate) {
  const os::ElfObject& module = candidate.object;
  if (!module.file_name().starts_with("_multiarray_umath.") || has_numpy.exchange(true)) return;
  if (!python.find(objects)) return;
  module_extent = module.extent();
  tables = find_numpy_tables(module, python);
  if (!tables.is_whole() || !wrap_imports(objects, candidate)) return;

  // A static type gets its own type as the module is initialised.
  const bool is_imported = python.type_of(tables.ndarray_type) != 0;
  misses_old_ufuncs = is_imported;
  if (is_imported && !HashBuiltin::lay(python.field(python.builtin_function_type, TypeField::kHash),
                                       hash_builtin)) {
    return;
  }
  if (wrap_tables()) allocator.set(module_extent);
}

void wrap_existing_ufuncs() {
  if (!allocator.is_set() || !misses_old_ufuncs) return;
  // Nothing lists all ufuncs, but libraries keep theirs in modules.
  if (python.for_each_global([](Address object) { wrap_ufunc_call(call_of_ufunc(object)); })) {
    misses_old_ufuncs = false;
  }
}

bool is_numpy_allocator(Address caller) { return allocator.contains(caller); }

bool is_numpy_output(Address caller) {
  return allocator.contains(caller) && trimtab_requester != Requester::kProgram &&
         !is_constructing && is_covered();
}

std::optional<bool> covers_numpy() {
  if (!has_numpy) return std::nullopt;
  return allocator.is_set() && is_covered();
}

}  // namespace trimtab::hooks::outputs
