#include "render/svg.h"

#include "analysis/call_tree.h"
#include "render/markup.h"
#include "render/text.h"

/* In pixels. The font is monospaced so that labels can be fitted without measuring them. */
enum { WIDTH = 1200, MARGIN = 10, HEADER = 56, FOOTER = 34, ROW = 18, LABEL_PADDING = 3 };
constexpr double CHARACTER_WIDTH = 6.63;
constexpr double NARROWEST_BOX = 0.5;
/* Above the first rows, the picture ends where less than this share of a row is filled. */
constexpr double THINNEST_ROW = 0.02;
enum { FIRST_ROWS = 30, MOST_ROWS = 120, TITLE_COLUMNS = 130, TOOLTIP_COLUMNS = 300 };

enum kind { KIND_OWN, KIND_INLINED, KIND_LIBRARY, KIND_KERNEL, KIND_RUNTIME, KIND_TRUNCATED, KIND_OTHER, KIND_COUNT };

/* The colours of the HTML page's light theme. */
static const struct {
    const char *label, *fill;
} kinds[KIND_COUNT] = {
    [KIND_OWN] = {"Own code", "#f7b955"},
    [KIND_INLINED] = {"Inlined", "#fce6ab"},
    [KIND_LIBRARY] = {"Library", "#9ccdf2"},
    [KIND_KERNEL] = {"Kernel", "#e5806b"},
    [KIND_RUNTIME] = {"JIT or interpreted", "#62c2a6"},
    [KIND_TRUNCATED] = {"Truncated", "#a79bc4"},
    [KIND_OTHER] = {"Other", "#d5d9df"},
};

struct box {
    const char *name;
    int64_t total;
    double left, width;
    uint32_t row;
    enum kind kind;
};

struct graph {
    const struct call_tree *tree;
    VECTOR(struct box) boxes;
    uint32_t row_count;
    bool is_cut;
    double scale; /* Pixels for each unit of cost. */
};

static enum kind kind_of(const struct call_tree *tree, uint32_t node)
{
    static const enum kind of_module[MODULE_KIND_COUNT] = {
        [MODULE_PROGRAM] = KIND_OWN, [MODULE_SYSTEM] = KIND_LIBRARY,      [MODULE_KERNEL] = KIND_KERNEL,
        [MODULE_JIT] = KIND_RUNTIME, [MODULE_INTERPRETED] = KIND_RUNTIME, [MODULE_UNKNOWN] = KIND_OTHER};
    const struct profile *profile = tree->profile;
    uint32_t module = profile->functions.items[tree->nodes.items[node].key].module;
    return tree->inlined[node] ? KIND_INLINED : of_module[profile->modules.items[module].kind];
}

static void add_box(struct graph *graph, struct box box)
{
    vector_push(&graph->boxes, box);
    graph->row_count = MAX(graph->row_count, box.row + 1);
}

/* Lays out what is below `root` on top of `base`. Negative cost has no width, and no box outgrows its parent. */
static void add_subtree(struct graph *graph, uint32_t root, struct box base)
{
    const struct call_tree *tree = graph->tree;
    struct {
        double next, end;
    } room[MOST_ROWS + 1];
    room[base.row + 1].next = base.left;
    room[base.row + 1].end = base.left + base.width;
    for (struct tree_walk walk = tree_walk_start(tree, root); tree_walk_next(&walk);) {
        if (!walk.entering)
            continue;
        const struct call_node *node = &tree->nodes.items[walk.node];
        uint32_t row = base.row + walk.depth;
        double left = room[row].next, width = MIN((double)node->total * graph->scale, room[row].end - left);
        walk.skip_children = width < NARROWEST_BOX || row == MOST_ROWS;
        graph->is_cut |= width >= NARROWEST_BOX && row == MOST_ROWS;
        if (walk.skip_children)
            continue;
        add_box(graph, (struct box){profile_function_name(tree->profile, node->key), node->total, left, width, row,
                                    kind_of(tree, walk.node)});
        room[row + 1].next = left;
        room[row + 1].end = room[row].next = left + width;
    }
}

/* One thin, tall tower would otherwise make the picture mostly blank. */
static void trim_towers(struct graph *graph)
{
    double filled[MOST_ROWS] = {};
    vector_for_each (box, &graph->boxes)
        filled[box->row] += box->width / WIDTH;
    for (; graph->row_count > FIRST_ROWS && filled[graph->row_count - 1] < THINNEST_ROW; graph->row_count--)
        graph->is_cut = true;
    vector_keep_if(box, &graph->boxes, box->row < graph->row_count);
}

static void lay_out(struct graph *graph)
{
    const struct call_tree *tree = graph->tree;
    struct box all = {"all", tree->total, MARGIN, WIDTH - 2 * MARGIN, 0, KIND_OTHER};
    add_box(graph, all);
    double whole = MAX((double)tree->nodes.items[TREE_WHOLE].total, 0);
    double truncated = MAX((double)tree->nodes.items[TREE_TRUNCATED].total, 0);
    if (whole + truncated == 0)
        return;
    graph->scale = all.width / (whole + truncated);
    all.width = whole * graph->scale;
    add_subtree(graph, TREE_WHOLE, all);
    struct box cut = {"[truncated]",        tree->nodes.items[TREE_TRUNCATED].total,
                      all.left + all.width, truncated * graph->scale,
                      tree->has_callers,    KIND_TRUNCATED};
    if (tree->has_callers && cut.width >= NARROWEST_BOX)
        add_box(graph, cut);
    add_subtree(graph, TREE_TRUNCATED, cut);
    trim_towers(graph);
}

/* A C++ or Rust name loses its least telling parts, and other text its end. */
static void write_fitted(FILE *out, const char *name, size_t columns)
{
    AUTO_VECTOR struct buffer fitted = {};
    if (strstr(name, "::")) {
        text_append_symbol(&fitted, name, columns);
    } else {
        AUTO_VECTOR struct buffer safe = {};
        text_append_safe(&safe, name);
        text_append_cut(&fitted, buffer_string(&safe), columns, columns);
    }
    markup_write_text(out, buffer_string(&fitted));
}

static void write_box(FILE *out, const struct graph *graph, const struct box *box)
{
    const struct call_tree *tree = graph->tree;
    uint32_t top = HEADER + (graph->row_count - 1 - box->row) * ROW;
    fputs("<g><title>", out);
    write_fitted(out, box->name, TOOLTIP_COLUMNS);
    fprintf(out, " (%s, ", format_amount(box->total, unit_of_metric(tree->profile, tree->metric)).text);
    markup_write_text(out, format_share(tree->total ? (double)box->total / (double)tree->total : 0).text);
    fprintf(out, ")</title><rect x=\"%.1f\" y=\"%u\" width=\"%.1f\" height=\"%d\" fill=\"%s\"/>", box->left, top,
            box->width > 2 ? box->width - 0.7 : box->width, ROW - 1, kinds[box->kind].fill);
    double columns = (box->width - 2 * LABEL_PADDING) / CHARACTER_WIDTH;
    if (columns >= 4) {
        fprintf(out, "<text x=\"%.1f\" y=\"%.1f\">", box->left + LABEL_PADDING, top + ROW * 0.7);
        write_fitted(out, box->name, (size_t)columns);
        fputs("</text>", out);
    }
    fputs("</g>\n", out);
}

static void write_header(FILE *out, const struct graph *graph)
{
    const struct call_tree *tree = graph->tree;
    const struct profile *profile = tree->profile;
    fprintf(out, "<text x=\"%d\" y=\"24\" font-size=\"14\" font-weight=\"bold\">", MARGIN);
    write_fitted(out, profile->run.command ? profile_text(profile, profile->run.command) : "Flame graph",
                 TITLE_COLUMNS);
    fprintf(out, "</text>\n<text x=\"%d\" y=\"42\" fill=\"#5b6470\">", MARGIN);
    markup_write_text(out, profile_text(profile, profile->metrics.items[tree->metric].name));
    fprintf(out, ": %s", format_amount(tree->total, unit_of_metric(profile, tree->metric)).text);
    if (tree->samples)
        fprintf(out, " in %s sample%s", format_count(tree->samples).text, tree->samples == 1 ? "" : "s");
    if (!tree->has_callers)
        fputs("; the profile has no call stacks", out);
    if (graph->is_cut)
        fprintf(out, "; frames deeper than %u are not drawn", graph->row_count - 1);
    fputs("</text>\n", out);
}

static void write_legend(FILE *out, const struct graph *graph, uint32_t top)
{
    bool used[KIND_COUNT] = {};
    vector_for_each (box, &graph->boxes)
        used[box->kind] = true;
    double left = MARGIN;
    for (enum kind kind = 0; kind < KIND_OTHER; kind++) {
        if (!used[kind])
            continue;
        fprintf(out, "<rect x=\"%.1f\" y=\"%u\" width=\"10\" height=\"10\" fill=\"%s\"/>", left, top, kinds[kind].fill);
        fprintf(out, "<text x=\"%.1f\" y=\"%u\" fill=\"#5b6470\">%s</text>\n", left + 15, top + 9, kinds[kind].label);
        left += 32 + CHARACTER_WIDTH * (double)strlen(kinds[kind].label);
    }
}

void svg_write_flame_graph(struct profile *profile, uint16_t metric, FILE *out)
{
    CLEANUP(call_tree_deinit) struct call_tree tree = {};
    call_tree_init(&tree, profile, metric, GROUP_FUNCTION);
    call_tree_order_children(&tree, true);
    struct graph graph = {&tree};
    lay_out(&graph);

    uint32_t height = HEADER + graph.row_count * ROW + FOOTER;
    fprintf(out,
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%u\" viewBox=\"0 0 %d %u\" "
            "font-family=\"Menlo, Consolas, 'DejaVu Sans Mono', monospace\" font-size=\"11\" fill=\"#1b1f24\">\n"
            "<rect width=\"100%%\" height=\"100%%\" rx=\"6\" fill=\"#ffffff\"/>\n",
            WIDTH, height, WIDTH, height);
    write_header(out, &graph);
    vector_for_each (box, &graph.boxes)
        write_box(out, &graph, box);
    write_legend(out, &graph, height - FOOTER + 12);
    fputs("</svg>\n", out);
    vector_deinit(&graph.boxes);
}
