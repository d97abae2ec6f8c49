# As programs use them, through the shared libraries.
trimtab_add_test(fills_test SOURCES fills_test.cpp USES trimtab::trimtab)

trimtab_add_test(fill_methods_test SOURCES methods_test.cpp USES trimtab_fill)
