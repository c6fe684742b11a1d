# Needs fastddsgen, libfastrtps-dev and libfastcdr-dev.
BUILD ?= build
IDL := ../../../idl/news.idl
CXXFLAGS += -std=c++17 -I$(BUILD)
LDLIBS := -lfastrtps -lfastcdr -pthread

all: $(BUILD)/publish $(BUILD)/subscribe $(BUILD)/sink

$(BUILD)/types.o: $(IDL)
	mkdir -p $(BUILD)
	fastddsgen -replace -d $(BUILD) $(IDL)
	cat $(BUILD)/news.cxx $(BUILD)/newsPubSubTypes.cxx | $(CXX) $(CXXFLAGS) -x c++ -c - -o $@

$(BUILD)/%: %.cpp wire.hpp $(BUILD)/types.o
	$(CXX) $(CXXFLAGS) -Wall -Werror $< $(BUILD)/types.o $(LDLIBS) -o $@
