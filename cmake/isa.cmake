target_link_libraries(sonde_core PUBLIC Zydis)
