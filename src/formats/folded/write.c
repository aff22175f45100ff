#include "formats/folded/folded.h"

#include "analysis/call_tree.h"
#include "formats/interchange.h"
#include "render/text.h"

/* The file holds only names, so functions that share one must share a line. In this tree a key is a name's id. */
struct name_tree {
    struct call_tree tree;
    struct string_table names;
    struct id_map children;
};

static uint32_t intern_safe_name(struct name_tree *merged, const char *name, struct buffer *scratch)
{
    scratch->count = 0;
    text_append_safe(scratch, *name ? name : "[unknown]");
    vector_for_each (byte, scratch)
        if (*byte == ';')
            *byte = ':';
    return string_table_intern(&merged->names, buffer_bytes(scratch));
}

static uint32_t intern_child(struct name_tree *merged, uint32_t parent, uint32_t name)
{
    uint32_t node = id_map_intern(&merged->children, id_pair(parent, name), (uint32_t)merged->tree.nodes.count);
    if (node == merged->tree.nodes.count)
        vector_push(&merged->tree.nodes, (struct call_node){.parent = parent, .key = name});
    return node;
}

static void merge_by_name(struct name_tree *merged, const struct call_tree *source)
{
    const struct profile *profile = source->profile;
    AUTO_VECTOR struct buffer scratch = {};
    AUTO_FREE uint32_t *name_of_function = memory_no_ids(profile->functions.count);
    AUTO_FREE uint32_t *merged_node = memory_no_ids(source->nodes.count);
    vector_push(&merged->tree.nodes, (struct call_node){.parent = NO_ID});
    merged_node[TREE_WHOLE] = TREE_WHOLE;
    merged_node[TREE_TRUNCATED] = intern_child(merged, TREE_WHOLE, intern_safe_name(merged, TRUNCATED_NAME, &scratch));
    for (size_t i = TREE_ROOT_COUNT; i < source->nodes.count; i++) {
        const struct call_node *node = &source->nodes.items[i];
        uint32_t *name = &name_of_function[node->key];
        if (*name == NO_ID)
            *name = intern_safe_name(merged, profile_function_name(profile, node->key), &scratch);
        merged_node[i] = intern_child(merged, merged_node[node->parent], *name);
        struct call_node *sum = &merged->tree.nodes.items[merged_node[i]];
        sum->self = cost_add(sum->self, node->self);
    }
}

static int compare_siblings(const void *left, const void *right, void *context)
{
    const struct name_tree *merged = context;
    const struct call_node *a = &merged->tree.nodes.items[*(const uint32_t *)left];
    const struct call_node *b = &merged->tree.nodes.items[*(const uint32_t *)right];
    if (a->parent != b->parent)
        return COMPARE(a->parent, b->parent);
    return strcmp(string_table_text(&merged->names, a->key), string_table_text(&merged->names, b->key));
}

static void link_in_name_order(struct name_tree *merged)
{
    struct call_tree *tree = &merged->tree;
    size_t count = tree->nodes.count - 1;
    AUTO_FREE uint32_t *order = memory_no_ids(count);
    for (size_t i = 0; i < count; i++)
        order[i] = (uint32_t)i + 1;
    qsort_r(order, count, sizeof *order, compare_siblings, merged);
    tree->first_child = memory_no_ids(tree->nodes.count);
    tree->next_sibling = memory_no_ids(tree->nodes.count);
    for (size_t i = count; i-- > 0;) {
        uint32_t *first = &tree->first_child[tree->nodes.items[order[i]].parent];
        tree->next_sibling[order[i]] = *first;
        *first = order[i];
    }
}

static void write_lines(const struct name_tree *merged, unsigned decimals, FILE *out)
{
    AUTO_VECTOR struct buffer path = {}; /* Each name is followed by a semicolon. */
    for (struct tree_walk walk = tree_walk_start(&merged->tree, TREE_WHOLE); tree_walk_next(&walk);) {
        const struct call_node *node = &merged->tree.nodes.items[walk.node];
        struct bytes name = string_table_bytes(&merged->names, node->key);
        if (!walk.entering) {
            path.count -= name.size + 1;
            continue;
        }
        buffer_append(&path, name.data, name.size);
        if (node->self != 0) {
            bool looks_like_comment = path.items[0] == '#';
            fputs(looks_like_comment ? "\\x23" : "", out);
            fwrite(path.items + looks_like_comment, 1, path.count - looks_like_comment, out);
            fprintf(out, " %s\n", format_fixed(node->self, decimals).text);
        }
        vector_push(&path, ';');
    }
}

struct error *folded_write(const struct export_request *request, FILE *out)
{
    TRY(check_spelled_out_size(request->profile, "folded text", SPELL_EACH_STACK));
    struct call_tree by_function;
    call_tree_init(&by_function, request->profile, request->metric, GROUP_FUNCTION);
    struct name_tree merged = {};
    merge_by_name(&merged, &by_function);
    call_tree_deinit(&by_function);
    id_map_deinit(&merged.children);

    link_in_name_order(&merged);
    write_lines(&merged, request->profile->metrics.items[request->metric].decimals, out);
    call_tree_deinit(&merged.tree);
    string_table_deinit(&merged.names);
    return nullptr;
}
